"""What is missing from a run, or should make its reader careful."""

from pagecrypt.report.document import Depth, Section, bullet_blocks
from pagecrypt.report.findings import Findings
from pagecrypt.report.wording import counted, listed

_MOST_ITEMS = {Depth.TERMINAL: 20, Depth.MESSAGE: 40, Depth.PAGE: 200}
_LONGEST_REASON = {Depth.TERMINAL: 400, Depth.MESSAGE: 600, Depth.PAGE: 3000}


def _cut(reason: str, depth: Depth) -> str:
    reason = " ".join(reason.split())
    return reason if len(reason) <= _LONGEST_REASON[depth] else reason[: _LONGEST_REASON[depth]] + "…"


def unavailable(findings: Findings, depth: Depth) -> Section:
    by_reason: dict[str, list[str]] = {}
    for each in findings.contrasts.unavailable:
        where = "" if each.contrast == f"host {each.host}" else findings.on_host(each.host)
        by_reason.setdefault(each.reason, []).append(each.contrast + where)
    items = [f"{listed(contrasts)}: {_cut(reason, depth)}" for reason, contrasts in by_reason.items()]
    return Section("Not available", bullet_blocks(items, _MOST_ITEMS[depth]))


def skipped(findings: Findings, depth: Depth) -> Section:
    """For ciphers, where it is no news that a library lacks a mode."""
    items = [f"{each.name}: {_cut(each.reason, depth)}" for each in findings.seen.unavailable]
    return Section("Not available", bullet_blocks(items, _MOST_ITEMS[depth]))


def failures(findings: Findings, depth: Depth) -> Section:
    alike: dict[tuple[str, str, str, str], list[tuple[str, bool]]] = {}
    for trial, repeated in findings.seen.failures:
        alike.setdefault((trial.host, trial.variant, trial.status, trial.error), []).append((trial.workload, repeated))
    items = []
    for (host, variant, status, error), trials in alike.items():
        workloads = listed(list(dict.fromkeys(workload for workload, _ in trials)), 3)
        made_good = sum(repeated for _, repeated in trials)
        count = counted(len(trials), f"{status} trial") + f", {made_good} since repeated with success" * bool(made_good)
        items.append(f"{variant}{findings.on_host(host)}, {workloads} ({count}): {_cut(error, depth)}")
    return Section("Failed and void trials", bullet_blocks(items, _MOST_ITEMS[depth]))


def warnings(findings: Findings, depth: Depth) -> Section:
    return Section("Warnings", bullet_blocks(findings.warnings, _MOST_ITEMS[depth]))
