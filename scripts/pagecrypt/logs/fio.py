"""The output of fio 3: JSON, which notes may precede, or the normal text."""

import json
import math
import re
from dataclasses import dataclass, field
from typing import Any

from pagecrypt.logs.reading import LogError, only, refuse_if_found

_DIRECTIONS = ("read", "write", "trim")
_FLAGS = re.MULTILINE | re.IGNORECASE
_JSON_START = re.compile(r'\{\s{0,200}"(?:fio version|disk_util|global options|jobs)"')
_TEXT_START = re.compile(r"^[ \t]*fio-[0-9]", _FLAGS)
_TEXT_JOB = re.compile(r"^[ \t]*(\S.{0,200}?): \(groupid=", _FLAGS)
_TEXT_DIRECTION = re.compile(r"^[ \t]*(read|write|trim) ?: IOPS=.{1,100}?/([0-9]{1,15})msec\)", _FLAGS)
_TEXT_ISSUED = re.compile(r"issued rwts?: total=([0-9]{1,18}),([0-9]{1,18}),([0-9]{1,18})", _FLAGS)


@dataclass(frozen=True)
class FioRun:
    """Totals over all jobs. Percentiles cannot be added, so they need JSON and one job or --group_reporting."""

    jobs: tuple[str, ...]
    # By "read", "write" or "trim", for the directions that were used.
    iops_by_direction: dict[str, float]
    ios: float
    # Completion latency by direction, or "sync" for fsync and fdatasync, and then by percentile.
    latency_ms: dict[str, dict[float, float]] = field(default_factory=dict)

    @property
    def iops(self) -> float:
        return sum(self.iops_by_direction.values())


def parse(text: str) -> FioRun:
    return only(parse_runs(text), "fio", text)


def parse_runs(text: str) -> list[FioRun]:
    runs = []
    position = 0
    while '"fio version"' in text and (start := _JSON_START.search(text, position)):
        try:
            document, position = json.JSONDecoder().raw_decode(text, start.start())
            runs.append(_from_json(document["jobs"]))
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise LogError(
                "fio's JSON is cut short or damaged", detail=str(error), hint="save it with fio --output=FILE"
            ) from error
    if runs or not (_TEXT_JOB.search(text) or _TEXT_START.search(text)):
        return runs
    refuse_if_found(r"\berr= ?[1-9]", text, "a job of fio failed, so it has no result")
    before, *parts = _TEXT_START.split(text)
    return [_from_text(part) for part in ([before] if _TEXT_JOB.search(before) else []) + parts]


def _finite(value: Any) -> float:
    if not math.isfinite(number := float(value)) or number < 0:
        raise ValueError(f"{value} is no measurement")
    return number


def _from_json(jobs: list[dict[str, Any]]) -> FioRun:
    iops: dict[str, float] = {}
    ios = 0.0
    latency_ms = {}
    for job in jobs:
        if job.get("error"):
            raise LogError(f"fio's job {job['jobname']} failed with error {job['error']}", hint="repeat that run")
        for direction in _DIRECTIONS:
            if direction in job and (rate := _finite(job[direction]["iops"])):
                iops[direction] = iops.get(direction, 0) + rate
                ios += _finite(job[direction]["total_ios"])
    if len(jobs) == 1:
        for direction in (*iops, "sync"):
            latencies = jobs[0].get(direction, {}).get("lat_ns" if direction == "sync" else "clat_ns", {})
            if points := {float(p): _finite(ns) / 1e6 for p, ns in latencies.get("percentile", {}).items() if ns}:
                latency_ms[direction] = points
    return FioRun(tuple(dict.fromkeys(str(job["jobname"]) for job in jobs)), iops, ios, latency_ms)


def _from_text(text: str) -> FioRun:
    """The text rounds IOPS to three digits, so they are worked out again from the counts and times."""
    _, *parts = _TEXT_JOB.split(text)
    iops: dict[str, float] = {}
    ios = 0.0
    cut_short = LogError("fio stopped before it printed all its results", hint="use --output-format=json")
    if not parts:
        raise cut_short
    for job in parts[1::2]:
        if not (issued := _TEXT_ISSUED.search(job)):
            raise cut_short
        for name, milliseconds in _TEXT_DIRECTION.findall(job):
            direction = name.casefold()
            if direction not in _DIRECTIONS or not int(milliseconds):
                raise cut_short
            done = int(issued[_DIRECTIONS.index(direction) + 1])
            iops[direction] = iops.get(direction, 0) + done / int(milliseconds) * 1000
            ios += done
    return FioRun(tuple(dict.fromkeys(parts[::2])), iops, ios)
