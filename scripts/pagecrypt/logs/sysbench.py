"""The output of sysbench 1.0 and 1.1."""

import re
from dataclasses import dataclass

from pagecrypt.logs.reading import (
    NUMBER,
    LogError,
    count,
    decimal,
    find,
    find_count,
    find_decimal,
    only,
    refuse_if_found,
)

_FLAGS = re.MULTILINE | re.IGNORECASE
_START = re.compile(r"^[ \t]*running the test with following options", _FLAGS)
_TRANSACTIONS = rf"transactions:[ \t]*({NUMBER})[ \t]*\([ \t]*({NUMBER}) per sec"
_PROGRESS = re.compile(rf"^[ \t]*\[ ({NUMBER})s \] thds: [0-9]+ [te]ps: ({NUMBER})", _FLAGS)


@dataclass(frozen=True)
class SysbenchRun:
    # For a test without SQL, events stand for transactions.
    tps: float
    transactions: float
    # Errors, such as deadlocks, after which sysbench tried the transaction again.
    ignored_errors: float
    duration_seconds: float | None
    latency_average_ms: float | None
    # The one percentile that --percentile chose, such as {95: 1.21}.
    latency_ms_by_percentile: dict[float, float]
    # (second, tps), as --report-interval prints them.
    progress: list[tuple[float, float]]
    threads: float | None

    @property
    def warnings(self) -> tuple[str, ...]:
        share = self.ignored_errors / (self.transactions + self.ignored_errors or 1)
        return (f"{share:.1%} of transactions failed and were tried again",) if share >= 0.01 else ()


def parse(text: str) -> SysbenchRun:
    return only(parse_runs(text), "sysbench", text)


def parse_runs(text: str) -> list[SysbenchRun]:
    before, *runs = _START.split(text)
    if find(_TRANSACTIONS, before):
        runs.insert(0, before)
    if runs or find("sysbench [0-9]", text):
        refuse_if_found(r"^[ \t]*(?:FATAL|PANIC):", text, "sysbench failed, so it has no result")
    return [_parse_one(run) for run in runs]


def _parse_one(text: str) -> SysbenchRun:
    seconds = find_decimal("(?:total time|time elapsed):", text)
    results = re.findall(rf"^[ \t]*{_TRANSACTIONS}", text, _FLAGS)
    if len(results) > 1:
        raise LogError("the statistics of several sysbench runs stand alone", hint="keep the whole output of each run")
    if results:
        transactions, tps = count(results[0][0]), decimal(results[0][1])
    elif seconds and (events := find_count("total number of events:", text)) is not None:
        transactions, tps = events, events / seconds
    else:
        raise LogError("sysbench stopped before its statistics", detail=text.strip()[-500:], hint="repeat that run")
    percentile = find(rf"([0-9]{{1,3}})th percentile:[ \t]*({NUMBER})", text)
    # sysbench prints 0.00 for a latency that it could not resolve.
    latency_ms = decimal(percentile[2]) if percentile else 0
    return SysbenchRun(
        tps=tps,
        transactions=transactions,
        ignored_errors=find_count("ignored errors:", text) or 0,
        duration_seconds=seconds,
        latency_average_ms=find_decimal("avg:", text) or None,
        latency_ms_by_percentile={float(percentile[1]): latency_ms} if percentile and latency_ms else {},
        progress=[(decimal(second), decimal(rate)) for second, rate in _PROGRESS.findall(text)],
        threads=find_count("number of threads:", text),
    )
