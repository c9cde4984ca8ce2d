"""The systemd unit that goes on with the run after each boot."""

import os
import sys

from pagecrypt.drivers.local.change import Change

UNIT_NAME = "pagecrypt-resume.service"
_UNIT_FILE = f"/etc/systemd/system/{UNIT_NAME}"


def resume_unit() -> Change:
    search_path = os.pathsep.join(
        map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    )
    lines = [
        "[Unit]",
        "Description=Go on with a pagecrypt run; `pagecrypt restore` ends it",
        "Wants=network-online.target",
        "After=multi-user.target network-online.target",
        "[Service]",
        *([f"Environment={_quoted('PYTHONPATH=' + search_path)}"] if search_path else []),
        f"ExecStart={_quoted(sys.executable)} -m pagecrypt.drivers.local",
        # Whatever kills a trial or the harness, something must be left to bring the usual boot back.
        "OOMPolicy=continue",
        "Restart=on-abnormal",
        "TasksMax=infinity",
        "LimitNOFILE=65536:524288",
        "[Install]",
        "WantedBy=multi-user.target",
    ]
    return Change(
        additions={_UNIT_FILE: "\n".join(lines) + "\n"},
        new_files=(_UNIT_FILE,),
        command=("systemctl", "enable", "--no-reload", UNIT_NAME),
        undo_command=("systemctl", "disable", "--no-reload", UNIT_NAME),
    )


def _quoted(text: str) -> str:
    for character, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("%", "%%")):
        text = text.replace(character, escaped)
    return f'"{text}"'
