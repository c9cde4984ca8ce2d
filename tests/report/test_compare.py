"""`pagecrypt compare` as a gate."""

import pytest

from command_line import pagecrypt
from made_up_runs import MACHINE, around, make_run, trials
from pagecrypt.store.records import BootRecord


@pytest.fixture
def old(tmp_path):
    boot = BootRecord(host="runner-1", boot_id="a", machine=MACHINE, state={"pti": "off"})
    records = [boot, *trials("base", around(100), host="runner-1", boot_id="a")]
    return make_run(tmp_path / "old", records).folder


def new_run(folder, values, **fields):
    boot = BootRecord(host="runner-2", boot_id="b", machine=MACHINE | {"kernel": "6.12.0"}, state={"pti": "on"})
    return make_run(folder / "new", [boot, *trials("base", values, host="runner-2", boot_id="b", **fields)]).folder


def test_a_slowdown_past_the_limit_fails_and_what_differs_is_named(old, tmp_path):
    text = " ".join(
        pagecrypt("compare", old, new_run(tmp_path, around(90)), "--fail-if-slower", "5", status=1).stdout.split()
    )
    assert "reads, base: tps is 10.0% worse" in text
    assert "host name runner-1 runner-2 kernel 6.1.0 6.12.0 pti off on" in text
    assert "Example CPU" not in text


@pytest.mark.parametrize(
    "values", [around(97), around(130), [50, 130, 70, 120]], ids=["within the limit", "faster", "inconclusive"]
)
def test_what_is_not_shown_to_be_past_the_limit_passes(old, tmp_path, values):
    assert "PASS" in pagecrypt("compare", old, new_run(tmp_path, values), "--fail-if-slower", "5%").stdout


def test_a_limit_below_the_margin_still_holds(old, tmp_path):
    pagecrypt("compare", old, new_run(tmp_path, around(98.7)), "--fail-if-slower", "1", status=1)


def test_without_a_limit_it_only_reports(old, tmp_path):
    assert "1 slower" in pagecrypt("compare", old, new_run(tmp_path, around(50))).stdout


def test_a_workload_that_now_always_fails_fails_the_gate(old, tmp_path):
    new = new_run(tmp_path, around(100), status="failed", error="the server died")
    assert (
        "every trial of the new run failed" in pagecrypt("compare", old, new, "--fail-if-slower", "5", status=1).stdout
    )


@pytest.mark.parametrize(
    ("fields", "limit", "words"),
    [
        ({"emulated": True}, "5", "could never fail"),
        ({"workload": "x"}, "5", "no samples in common"),
        ({}, "-5", "percentage"),
    ],
)
def test_a_gate_that_cannot_judge_is_refused(old, tmp_path, fields, limit, words):
    new = new_run(tmp_path, around(50), **fields)
    assert words in pagecrypt("compare", old, new, f"--fail-if-slower={limit}", status=2).stderr
