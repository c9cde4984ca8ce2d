"""The report of `pagecrypt compare`."""

from collections.abc import Iterator, Sequence

from pagecrypt.analysis.between_runs import RunComparison
from pagecrypt.analysis.comparisons import Comparison
from pagecrypt.analysis.observations import Cell, Observations
from pagecrypt.analysis.totals import distinct
from pagecrypt.report.comparison_table import comparison_table, legend
from pagecrypt.report.document import Block, Depth, Document, Paragraph, Section, Table, bullet_blocks, table_blocks
from pagecrypt.report.findings import describe_machines
from pagecrypt.report.text import lay_out
from pagecrypt.report.wording import MISSING, counted, percent, slowdown_interval, stated_percent

_MOST_ITEMS = 20


def render(
    names: tuple[str, str],
    runs: tuple[Observations, Observations],
    result: RunComparison,
    margin: float,
    limit: float | None,
) -> str:
    """`names` and `runs` give the old run first. `limit` is the gate's, if there is one."""
    many_hosts = len(result.hosts) > 1
    failing = result.slower_than(limit) if limit is not None else []
    shown = [each for each in result.comparisons if not each.metric.is_query or each.significant]
    table = comparison_table(
        shown or result.comparisons,
        label=lambda each: each.variant,
        is_headline=lambda each: each.metric == runs[1].samples.headline(each.workload),
        precision=margin / 2,
        depth=Depth.TERMINAL,
        titles=("Variant", "Old → new"),
        with_hosts=many_hosts,
    )
    note = (
        f"Ratio: new over old. {legend(result.comparisons, margin, margin / 2)} The runs were not interleaved, so "
        "whatever else changed between them counts as the effect."
    )
    if shown and len(shown) < len(result.comparisons):
        note += " Single queries are listed only where they changed."
    unmatched = [
        f"{_name(cell, many_hosts)}: only in {names[0]}" for cell in result.only_old if cell not in result.broken
    ]
    unmatched += [f"{_name(cell, many_hosts)}: only in {names[1]}" for cell in result.only_new]
    sections = [
        Section("Answer", _answer(result, failing, limit, many_hosts)),
        Section("Results", [*table, Paragraph(note, "aside")] if table else []),
        Section("What differs between the machines", _differences(runs, result.hosts)),
        Section("Not compared", bullet_blocks(unmatched, _MOST_ITEMS)),
    ]
    subtitle = counted(len(result.comparisons), "comparison")
    return lay_out(Document(f"{names[1]} against {names[0]}", subtitle, [each for each in sections if each.blocks]))


def _name(cell: Cell | Comparison, with_host: bool) -> str:
    return f"{cell.workload}, {cell.variant}" + f" on {cell.host}" * with_host


def _answer(result: RunComparison, failing: Sequence[Comparison], limit: float | None, with_host: bool) -> list[Block]:
    verdicts = [each.verdict for each in result.comparisons]
    tally = ", ".join(f"{verdicts.count(verdict):,} {verdict}" for verdict in dict.fromkeys(verdicts)) or "no samples"
    if limit is None:
        opening, failing = f"The new run: {tally}.", [each for each in result.comparisons if each.verdict == "slower"]
    elif failing or result.broken:
        opening = f"FAIL at a limit of {stated_percent(limit)} ({tally})."
    elif judged := result.judged():
        opening = f"PASS: nothing is shown to be more than {stated_percent(limit)} slower ({tally})."
        if unsure := sum(each.slowdown_interval[1] > limit for each in judged):
            opening += f" For {unsure:,}, the interval does not rule it out either."
        if unjudged := len(result.comparisons) - len(judged):
            opening += f" {unjudged:,} could not be judged, being emulated or having one replicate."
    else:
        opening = f"Nothing can be judged ({tally})."
    items = [
        f"{_name(each, with_host)}: {each.metric.name} is {percent(each.slowdown)} worse ({slowdown_interval(each)})."
        for each in sorted(failing, key=lambda each: -each.slowdown)
    ]
    items += [f"{_name(cell, with_host)}: every trial of the new run failed." for cell in result.broken]
    return [Paragraph(opening), *bullet_blocks(items, _MOST_ITEMS)]


def _conditions(seen: Observations, host: str) -> dict[str, str]:
    """The machine, and the state that each profile showed on it."""
    facts = dict(describe_machines(seen).get(host, {}))
    for (boot_host, profile), boots in seen.good_boots().items():
        if boot_host == host:
            for name, states in distinct(boot.state for boot in boots).items():
                facts[f"{name} ({profile})" if profile else name] = " / ".join(states)
    return facts


def _differences(runs: tuple[Observations, Observations], hosts: Sequence[tuple[str, str]]) -> list[Block]:
    described = any(boot.machine or boot.state for boot in runs[0].boots) and any(
        boot.machine or boot.state for boot in runs[1].boots
    )
    rows = list(_differing_rows(runs, hosts, described))
    blocks = table_blocks(Table.of(["Host", "What", "Old", "New"], rows), Depth.TERMINAL)
    if not described:
        return [
            *blocks,
            Paragraph("Their hardware cannot be compared: at least one run does not describe its machine."),
        ]
    return blocks or [Paragraph("Nothing that was recorded.")]


def _differing_rows(
    runs: tuple[Observations, Observations], hosts: Sequence[tuple[str, str]], described: bool
) -> Iterator[list[str]]:
    for old_host, new_host in hosts:
        host = new_host * (len(hosts) > 1)
        if old_host != new_host:
            yield [host, "host name", old_host or MISSING, new_host or MISSING]
        old, new = _conditions(runs[0], old_host), _conditions(runs[1], new_host)
        for key in old | new if described else ():
            # A profile that only one run has is listed among what was not compared.
            if old.get(key) != new.get(key) and (not key.endswith(")") or (key in old and key in new)):
                yield [host, key, old.get(key, MISSING), new.get(key, MISSING)]
