"""Why it is slower: the attribution, its flame graphs, and the unit costs behind it."""

from collections.abc import Sequence

from pagecrypt.analysis.attribution import Attribution
from pagecrypt.analysis.comparisons import Comparison
from pagecrypt.analysis.prediction import typical_costs
from pagecrypt.report.document import (
    Bar,
    Block,
    Depth,
    Figure,
    Figures,
    Fold,
    Group,
    Paragraph,
    Row,
    Section,
    Table,
    left_out,
    table_blocks,
)
from pagecrypt.report.findings import Findings
from pagecrypt.report.flame import differential_svg
from pagecrypt.report.wording import number, signed_percent

_MOST_SPLITS = {Depth.TERMINAL: 3, Depth.MESSAGE: 6, Depth.PAGE: 8}
_MOST_FLAME_GRAPHS = 8
# Parts below this share of the baseline's time are summed in one row, except on a page.
_SMALLEST_PART = 0.002


def attribution(findings: Findings, depth: Depth) -> Section:
    """The largest slowdowns are shown. A page has the other comparisons on request."""
    splits = sorted(findings.attributions, key=lambda each: (each[0].verdict != "slower", -each[0].slowdown))
    slower = [each for each in splits if each[0].verdict == "slower"]
    shown = slower[: _MOST_SPLITS[depth]]
    blocks = _table(findings, shown, depth)
    if depth == Depth.PAGE and (others := splits[len(shown) :]):
        blocks.append(Fold("Smaller or uncertain slowdowns", _table(findings, others, depth), opened=not shown))
    else:
        blocks += left_out(len(slower) - len(shown), "slowdowns are split")
    if blocks:
        note = (
            "Working time per transaction, variant minus baseline. Share: of the baseline's working time. Predicted "
            "parts are events times their unit costs, and are never fitted to the result."
        )
        limits = (text for _, split in (splits if depth == Depth.PAGE else shown) for text in split.missing)
        blocks += [Paragraph(text, "aside") for text in (note, *list(dict.fromkeys(limits))[: _MOST_SPLITS[depth]])]
    if depth == Depth.PAGE:
        blocks += [*_flame_graphs(findings), *_unit_costs(findings)]
    return Section("Where the time went", blocks)


def _title(findings: Findings, each: Comparison) -> str:
    return f"{findings.pair_label(each)}, {each.workload}{findings.on_host(each.host)}"


def _table(findings: Findings, splits: Sequence[tuple[Comparison, Attribution]], depth: Depth) -> list[Block]:
    groups = [
        Group(
            f"{_title(findings, each)} (the baseline works {number(split.baseline_microseconds)} µs)",
            _rows(split, depth),
        )
        for each, split in splits
    ]
    return table_blocks(Table(["Cause", ">Time", ">Share", "Basis"], groups), depth)


def _rows(split: Attribution, depth: Depth) -> list[Row]:
    def row(name: str, microseconds: float, basis: str, *, hollow: bool = False) -> Row:
        share = microseconds / split.baseline_microseconds
        time = f"{microseconds:+,.{2 if split.baseline_microseconds < 1000 else 0}f} µs"
        return Row([name, time, signed_percent(share), basis], drawing=Bar(share, hollow))

    smallest = 0 if depth == Depth.PAGE else _SMALLEST_PART * split.baseline_microseconds
    small = [part for part in split.parts if abs(part.microseconds) < smallest]
    rows = [row(part.name, part.microseconds, part.basis) for part in split.parts if part not in small]
    if small:
        rows.append(row("smaller causes", sum(part.microseconds for part in small), ""))
    return [
        *rows,
        row("unexplained", split.unexplained_microseconds, "", hollow=True),
        row("in all", split.measured_microseconds, "measured"),
    ]


def _flame_graphs(findings: Findings) -> list[Block]:
    headlines = [each for pair in findings.headlines.values() for each in pair if not findings.is_noise_floor(each)]
    folds: list[Block] = []
    for each in sorted(headlines, key=lambda each: -each.slowdown):
        ours, theirs = findings.trials_of(each)
        if len(folds) < _MOST_FLAME_GRAPHS and (svg := differential_svg(theirs, ours)):
            figure = Figure("Callers above callees. A figure is the change, as a share of the baseline's time.", svg)
            folds.append(
                Fold(f"Flame graph: {_title(findings, each)}", [Figures([figure], wide=True)], opened=not folds)
            )
    return folds


def _unit_costs(findings: Findings) -> list[Block]:
    by_event: dict[str, list[Row]] = {}
    for (host, variant), records in findings.seen.costs.items():
        for event, nanoseconds in typical_costs(records).items():
            row = Row([variant + findings.on_host(host), f"{number(nanoseconds)} ns"])
            by_event.setdefault(event, []).append(row)
    table = table_blocks(Table(["Variant", ">Median cost"], [Group(*each) for each in by_event.items()]), Depth.PAGE)
    return [Fold("Unit costs, measured in the same boots", table)] if table else []
