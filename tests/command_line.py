"""Running pagecrypt as a user does."""

import json
import subprocess
import sys
import textwrap

from pagecrypt.store.records import TrialRecord
from pagecrypt.store.run import Run

PAGECRYPT = [sys.executable, "-m", "pagecrypt"]


def pagecrypt(*arguments, status=0, **options):
    """Run a command, and require its exit status and that it shows no traceback."""
    finished = subprocess.run([*PAGECRYPT, *map(str, arguments)], capture_output=True, text=True, **options)
    assert finished.returncode == status, finished.stdout + finished.stderr
    assert "Traceback" not in finished.stderr, finished.stderr
    return finished


def write_study(folder, text):
    path = folder / "study.toml"
    path.write_text("format = 1\n" + textwrap.dedent(text))
    return path


def run_study(folder, text, *arguments, status=0):
    """Write a study into `folder`, run it there, and return the run's folder. Use the fixture `work_dir` too."""
    pagecrypt("run", write_study(folder, text), "--out", folder / "run", *arguments, status=status)
    return folder / "run"


def trials_of(run_folder):
    return [record for record in Run.open(run_folder).records() if isinstance(record, TrialRecord)]


def report_of(run_folder):
    return json.loads(pagecrypt("report", run_folder, "--format", "json").stdout)
