"""A mark for tests that need the real perf."""

import os
import shutil

import pytest

needs_tracepoints = pytest.mark.skipif(
    not shutil.which("perf") or not os.access("/sys/kernel/tracing/events/raw_syscalls/sys_enter/id", os.R_OK),
    reason="needs perf, and a mounted tracefs that this user may read",
)
