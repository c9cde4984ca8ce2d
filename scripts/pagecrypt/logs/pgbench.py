"""The output of pgbench 10 to 18, standard error included."""

import re
from dataclasses import dataclass

from pagecrypt.logs.reading import NUMBER, LogError, decimal, find, find_count, find_decimal, only, refuse_if_found

_ABORTED = r"run was aborted|client [0-9]+ (?:script [0-9]+ )?aborted"
_START = re.compile(r"[ \t]*(?:pgbench \(|progress:|transaction type:)", re.IGNORECASE)
# Before version 14 a line "including connections establishing" comes first. It is not the result.
_TPS = rf"tps[ \t]*=[ \t]*({NUMBER})[ \t]*\((?:excluding|without|including reconnection)"
_PROGRESS = re.compile(rf"^[ \t]*progress: ({NUMBER}) s, ({NUMBER}) tps", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True)
class PgbenchRun:
    tps: float
    transactions: float | None
    # Before version 15 a failed transaction aborts the run, so there are none.
    failed: float
    # Transactions that --rate with --latency-limit never sent.
    skipped: float
    latency_average_ms: float | None
    duration_seconds: float | None
    # (second, tps), as --progress prints them.
    progress: list[tuple[float, float]]
    script: str | None
    query_mode: str | None
    scale: float | None
    clients: float | None

    @property
    def warnings(self) -> tuple[str, ...]:
        attempted = (self.transactions or 0) + self.failed + self.skipped
        return tuple(
            f"{lost / attempted:.1%} of transactions {fate} ({lost:.0f} of {attempted:.0f}); tps counts only the rest"
            for lost, fate in ((self.failed, "failed"), (self.skipped, "were skipped as late"))
            if lost
        )


def parse(text: str) -> PgbenchRun:
    return only(parse_runs(text), "pgbench", text)


def parse_runs(text: str) -> list[PgbenchRun]:
    refuse_if_found(_ABORTED, text, "pgbench was aborted, so its tps is no result")
    runs = []
    lines: list[str] = []
    started = finished = had_progress = False
    for line in text.split("\n"):
        is_progress = bool(_PROGRESS.match(line))
        # Progress follows its own result where standard error was appended to standard output.
        if _START.match(line) and not (finished and is_progress and not had_progress):
            if finished:
                runs.append(_parse_one("\n".join(lines)))
                lines, finished, had_progress = [], False, False
            started = True
            had_progress |= is_progress
        finished = finished or bool(find(_TPS, line))
        lines.append(line)
    if started or finished:
        runs.append(_parse_one("\n".join(lines)))
    return runs


def _parse_one(text: str) -> PgbenchRun:
    results = re.findall(rf"^[ \t]*{_TPS}", text, re.MULTILINE | re.IGNORECASE)
    if not results:
        raise LogError("pgbench stopped before it printed its tps", detail=text.strip()[-500:], hint="repeat that run")
    if len(results) > 1:
        raise LogError("the tps lines of several pgbench runs stand alone", hint="keep the whole output of each run")
    script, mode = find(r"transaction type:[ \t]*(.+)", text), find(r"query mode:[ \t]*(\w+)", text)
    return PgbenchRun(
        tps=decimal(results[0]),
        transactions=find_count("number of transactions actually processed:", text),
        failed=find_count("number of failed transactions:", text) or 0,
        skipped=find_count("number of transactions skipped:", text) or 0,
        latency_average_ms=find_decimal("latency average[ \t]*[=:]", text),
        duration_seconds=find_count("duration:", text),
        progress=[(decimal(second), decimal(tps)) for second, tps in _PROGRESS.findall(text)],
        script=script[1].strip() if script else None,
        query_mode=mode[1].lower() if mode else None,
        scale=find_count("scaling factor:", text),
        clients=find_count("number of clients:", text),
    )
