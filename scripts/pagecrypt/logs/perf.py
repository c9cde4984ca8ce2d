"""The output of perf stat: for people, with -x or with -j, in any locale; also with -I, -A, -r and --per-core."""

import json
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from pagecrypt.logs.reading import NUMBER, LogError, count, decimal, only

_MISSING = r"<not supported>|<not counted>"
_EVENT = r"[A-Za-z][\w.:-]{0,99}(?:/[^/\s]{1,200}/\w{0,9})?"
_UNIT = r"msec|ns|Joules|MiB|Bytes"
_INTERVAL = r"[0-9]{1,12}\.[0-9]{9}"
_FRACTION = r"[0-9]{1,30}(?:[.,][0-9]{1,9})?"
# In a locale with a decimal comma, -x, does not quote its numbers: fields are told apart by their shape.
_SEPARATED = re.compile(
    rf"(?:(?P<interval>{_INTERVAL})[,;|\t])?(?:(?P<cpu>CPU[0-9]+|[SN][0-9][\w-]*[,;|\t][0-9]+|[^,;|\t]+-[0-9]+)[,;|\t])?"
    rf"(?P<value>{_MISSING}|{_FRACTION})(?P<s>[,;|\t])(?P<unit>{_UNIT}|)(?P=s)(?P<event>{_EVENT})"
    rf"(?:$|(?P=s)(?:(?:{_FRACTION}%(?P=s))?[0-9]+(?P=s)(?P<running>[0-9]{{1,3}}[.,][0-9]{{2}}))?)",
    re.IGNORECASE,
)
_FOR_PEOPLE = re.compile(
    rf"(?:(?P<interval>{_INTERVAL})\s+(?=[0-9<C]))?(?:(?P<cpu>CPU[0-9]+|[SN][0-9][\w-]*\s+[0-9]+)\s+)?"
    rf"(?P<value>{_MISSING}|{NUMBER})\s+(?:(?P<unit>{_UNIT})\s+)?(?P<event>{_EVENT})"
    r"(?:\s+[#(].*?)??(?:\s\((?P<running>[0-9]{1,3}[.,][0-9]{2})%\))?$",
    re.IGNORECASE,
)
_ENDS_LIKE_A_COUNTER = re.compile(r"[A-Za-z/]([,;|\t])[0-9]+\1[0-9]{1,3}[.,][0-9]{2}(?:\1|$)")
_TIME = re.compile(rf"({NUMBER})\s+(?:\+-\s+{NUMBER}\s+)?seconds (time elapsed|user|sys)", re.IGNORECASE)
_HEADING = re.compile(r"performance counter stats for|#\s+time\s.*counts", re.IGNORECASE)
_CORE_KIND = re.compile(r"(?:cpu_\w+|armv[0-9]\w+)/([^/]+)/(\w*)")
_CLOCKS = ("task-clock", "cpu-clock")
_LONGEST_LINE = 1000


@dataclass
class PerfRun:
    # Totals over CPUs, intervals and kinds of core. task-clock and cpu-clock are in milliseconds.
    counters: dict[str, float] = field(default_factory=dict)
    # The unit that perf gave, for the few counters that have one.
    units: dict[str, str] = field(default_factory=dict)
    # "not supported" or "not counted", for each event that has no count.
    missing: dict[str, str] = field(default_factory=dict)
    # "elapsed", "user" and "sys", which only the output for people has.
    seconds: dict[str, float] = field(default_factory=dict)


class _Line(NamedTuple):
    interval: str | None
    cpu: str | None
    event: str
    value: str
    unit: str
    running: str | None


def parse(text: str) -> PerfRun:
    return only(parse_runs(text), "perf stat", text)


def parse_runs(text: str) -> list[PerfRun]:
    runs = []
    lines: dict[tuple[str | None, ...], _Line] = {}
    seconds: dict[str, float] = {}
    for_people = False
    for row in map(str.strip, text.split("\n")):
        if len(row) > _LONGEST_LINE:
            continue
        line = _read_line(row, for_people)
        if lines and (row.lower().startswith(("# started on", "performance counter")) or (line and line[:3] in lines)):
            runs.append(_total(list(lines.values()), seconds))
            lines, seconds = {}, {}
        if line:
            lines[line[:3]] = line
        elif lines and (time := _TIME.match(row)):
            seconds[time[2].lower().removeprefix("time ")] = decimal(time[1])
        elif _HEADING.match(row):
            for_people = True
    if lines:
        runs.append(_total(list(lines.values()), seconds))
    return runs


def _read_line(row: str, for_people: bool) -> _Line | None:
    if row.startswith("{") and '"counter-value"' in row:
        try:
            # perf writes a locale's decimal comma even into JSON.
            fields = json.loads(re.sub(r"(?<=[0-9]),(?=[0-9])", ".", row), parse_float=str, parse_int=str)
            cpu = " ".join(str(fields.get(key)) for key in ("cpu", "core", "die", "socket", "node", "thread"))
            event, value, unit = (str(fields[key]) for key in ("event", "counter-value", "unit"))
            return _Line(str(fields.get("interval")), cpu, event, value, unit, str(fields.get("pcnt-running", 100)))
        except (ValueError, KeyError, RecursionError) as error:
            raise LogError("a line of perf's JSON is damaged", detail=row[:300], hint="repeat that run") from error
    # A spreadsheet may have added quotes and spaces.
    bare = re.sub(r" *([,;|\t]) *", r"\1", row.replace('"', ""))
    if not (match := _SEPARATED.match(bare) or (for_people and _FOR_PEOPLE.match(row))):
        if _ENDS_LIKE_A_COUNTER.search(bare):
            raise LogError("a counter of perf has no number", detail=row[:300], hint="use the output as it was printed")
        return None
    return _Line(match["interval"], match["cpu"], match["event"], match["value"], match["unit"] or "", match["running"])


def _event_name(event: str) -> str:
    """The event cpu_core/cycles/u is cycles:u on one kind of core."""
    match = _CORE_KIND.fullmatch(event)
    return event if not match else f"{match[1]}:{match[2]}" if match[2] else match[1]


def _value(line: _Line) -> float:
    if len(line.value) > 60:
        raise LogError(f"the count of {line.event} is not a number", hint="use perf's output as it was printed")
    if not line.event.startswith(_CLOCKS):
        return decimal(line.value) if line.unit.lower() not in ("", "ns") else count(line.value)
    # The newest versions print the clocks as whole nanoseconds; the oldest, as milliseconds without a unit.
    in_milliseconds = line.unit.lower() == "msec" or (not line.unit and re.search(r"[.,](?!0+$)[0-9]{6}$", line.value))
    return decimal(line.value) if in_milliseconds else count(line.value) / 1e6


def _total(lines: list[_Line], seconds: dict[str, float]) -> PerfRun:
    run = PerfRun(seconds=seconds)
    kinds_of_core: dict[tuple[str | None, str | None, str], list[tuple[float, float]]] = {}
    for line in lines:
        name = _event_name(line.event)
        if line.value.startswith("<"):
            run.missing[name] = line.value.strip("<>").lower()
            continue
        running = decimal(line.running[:20]) if line.running else 100.0
        kinds_of_core.setdefault((line.interval, line.cpu, name), []).append((_value(line), running))
        if unit := "msec" if name.startswith(_CLOCKS) else line.unit:
            run.units[name] = unit
    for (_, _, name), parts in kinds_of_core.items():
        # perf scales the count of each kind of core up to the whole time, though a task runs on one at a time.
        running = sum(percent for _, percent in parts)
        shared = len(parts) > 1 and 0 < running <= 101
        total = sum(value * (percent / running if shared else 1) for value, percent in parts)
        run.counters[name] = run.counters.get(name, 0) + total
        run.missing.pop(name, None)
    return run
