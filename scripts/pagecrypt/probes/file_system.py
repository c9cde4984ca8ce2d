"""The file systems under the data and the WAL, and whether they tell their disks of freed blocks."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from pagecrypt.probes import Window

_MOUNTS = Path("/proc/self/mounts")


def mount_facts(folder: Path, mounts: str) -> dict[str, str]:
    """For the resolved path `folder`, from the text of /proc/self/mounts. A periodic fstrim does not show here."""
    facts: dict[str, str] = {}
    depth = 0
    for line in filter(None, mounts.split("\n")):
        _, escaped, kind, options = line.split(" ")[:4]
        mount_point = Path(re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), escaped))
        # Of several mounts in one place, the last hides the others.
        if folder.is_relative_to(mount_point) and len(mount_point.parts) >= depth:
            depth = len(mount_point.parts)
            discards = any(option.partition("=")[0] == "discard" for option in options.split(","))
            facts = {"file_system": kind, "discard": "on" if discards else "off"}
    return facts


@contextlib.contextmanager
def note_file_systems(window: Window) -> Iterator[None]:
    if window.server is None:
        folders = {"": window.scratch}
    else:
        data_dir = window.server.data_dir
        folders = {"": data_dir, "wal_": data_dir / "pg_wal"} if data_dir else {}
    mounts = _MOUNTS.read_text(errors="surrogateescape")
    for prefix, folder in folders.items():
        window.readings.facts |= {prefix + name: fact for name, fact in mount_facts(folder.resolve(), mounts).items()}
    yield


PROBE = note_file_systems
