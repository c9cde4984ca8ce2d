"""The opening: what was found, in plain sentences."""

from collections.abc import Iterator, Sequence

from pagecrypt.analysis.comparisons import Comparison
from pagecrypt.report.document import Block, Bullets, Depth, Paragraph, Section
from pagecrypt.report.findings import Findings
from pagecrypt.report.wording import counted, listed, percent, slowdown_interval, stated_percent

_MOST_SENTENCES = 12


def answer(findings: Findings, depth: Depth) -> Section:
    blocks: list[Block] = [Paragraph(text, "alert") for text in _alerts(findings)]
    pairs = [
        headlines
        for headlines in findings.headlines.values()
        if not findings.is_noise_floor(headlines[0]) and any(each.verdict != "emulated" for each in headlines)
    ]
    if len(pairs) > _MOST_SENTENCES:
        blocks.append(Paragraph(f"The {_MOST_SENTENCES} largest differences among {len(pairs):,} pairs:"))
        pairs.sort(key=lambda pair: -max(abs(each.slowdown) * each.significant for each in pair))
    sentences = [_about_pair(findings, headlines) for headlines in pairs[:_MOST_SENTENCES]]
    sentences += _other_findings(findings)
    if sentences:
        blocks.append(Bullets(sentences, stressed=[pair[0].variant for pair in pairs[:_MOST_SENTENCES]]))
    if not findings.contrasts.comparisons and not findings.checks:
        reason = "no two variants have samples of one workload" if findings.seen.samples.series else "it has no samples"
        blocks.append(Paragraph(f"This run compares nothing: {reason}."))
    return Section("Answer", blocks)


def _alerts(findings: Findings) -> Iterator[str]:
    if findings.unfinished:
        yield findings.unfinished
    if any(each.verdict == "emulated" for each in findings.contrasts.comparisons):
        yield (
            "Timings marked emulated come from an emulated CPU. They show that the set-up works, and say nothing "
            "about what any hardware would lose."
        )
    elif findings.header.options.quick:
        yield "This is a quick run, with small data and short trials. Run the full study before you decide anything."


def _about_pair(findings: Findings, headlines: Sequence[Comparison]) -> str:
    first = headlines[0]
    margin = stated_percent(findings.design.margin)
    opening = f"On {first.host}, " * bool(findings.on_host(first.host))
    if len(headlines) == 1:
        return opening + _about_one(findings, first) + _main_cause(findings, headlines)

    def share(part: Sequence[Comparison]) -> str:
        if len(part) == 1:
            return part[0].workload
        return f"{len(part)} of {len(headlines)} workloads" if len(part) < len(headlines) else _all(len(part))

    clauses: list[str] = []
    for verdict in ("slower", "faster"):
        if part := sorted((c for c in headlines if c.verdict == verdict), key=lambda each: abs(each.slowdown)):
            least, most = (percent(abs(each.slowdown)) for each in (part[0], part[-1]))
            than = "" if clauses else f" than {first.baseline}"
            if len(part) == 1:
                clauses.append(f"is {most} {verdict}{than} on {share(part)} ({slowdown_interval(part[0])})")
            else:
                size = most if least == most else f"{least} to {most}"
                worst = f"most on {part[-1].workload} ({slowdown_interval(part[-1])})"
                clauses.append(f"is {size} {verdict}{than} on {share(part)}, {worst}")
    if part := [each for each in headlines if each.verdict == "equivalent"]:
        clauses.append(f"is within {margin}{'' if clauses else f' of {first.baseline}'} on {share(part)}")
    if part := [each for each in headlines if each.verdict == "inconclusive"]:
        if not clauses:
            estimates = _span([each.slowdown for each in part])
            undecided = f"{first.variant} against {first.baseline} is inconclusive on {share(part)}"
            return f"{opening}{undecided}: the estimates run {estimates}. {_remedy(findings, part)}"
        clauses.append(f"is inconclusive on {share(part)}")
    cause = _main_cause(findings, headlines)
    rest = f" {first.variant if cause else 'It'} {listed(clauses[1:])}." if clauses[1:] else ""
    return f"{opening}{first.variant} {clauses[0]}.{cause}{rest}"


def _main_cause(findings: Findings, headlines: Sequence[Comparison]) -> str:
    """Of the largest slowdown. A cause is named only if it outweighs what is unexplained."""
    worst = max((each for each in headlines if each.verdict == "slower"), key=lambda each: each.slowdown, default=None)
    split = next((split for each, split in findings.attributions if each is worst), None)
    if not split or not split.parts or split.measured_microseconds <= 0:
        return ""
    if split.parts[0].microseconds < abs(split.unexplained_microseconds):
        return " No counted cause stands out."
    return f" The largest cause is {split.parts[0].name}."


def _all(count: int) -> str:
    return "both workloads" if count == 2 else f"all {count:,} workloads"


def _about_one(findings: Findings, comparison: Comparison) -> str:
    variant, baseline, workload = comparison.variant, comparison.baseline, comparison.workload
    if comparison.verdict in ("slower", "faster"):
        size = percent(abs(comparison.slowdown))
        return (
            f"{variant} is {size} {comparison.verdict} than {baseline} on {workload} ({slowdown_interval(comparison)})."
        )
    if comparison.verdict == "equivalent":
        return f"{variant} is within {stated_percent(findings.design.margin)} of {baseline} on {workload}."
    estimate = f"the estimate is {_change(comparison.slowdown)}"
    if ends := comparison.slowdown_interval:
        estimate += f", but the 95% interval runs {_span(ends)}"
    return f"{variant} against {baseline} is inconclusive on {workload}: {estimate}. {_remedy(findings, [comparison])}"


def _change(slowdown: float) -> str:
    return f"{percent(abs(slowdown))} {'slower' if slowdown > 0 else 'faster'}"


def _span(slowdowns: Sequence[float]) -> str:
    return f"from {_change(max(slowdowns))} to {_change(min(slowdowns))}"


def _remedy(findings: Findings, undecided: Sequence[Comparison]) -> str:
    needs = sorted(blocks for each in undecided if (blocks := each.blocks_needed(findings.precision)))
    if not needs:
        return "An interval takes at least two replicates."
    size = f"about {needs[0]:,}" if needs[0] == needs[-1] else f"{needs[0]:,} to {needs[-1]:,}"
    return f"A fresh run would need {size} blocks for ±{stated_percent(findings.precision)}."


def _other_findings(findings: Findings) -> Iterator[str]:
    copies = [each for pair in findings.headlines.values() for each in pair if findings.is_noise_floor(each)]
    if copies := [each for each in copies if each.verdict != "emulated"]:
        widest = max(copies, key=lambda each: abs(each.slowdown))
        sentence = f"For scale: two copies of the baseline differ by {'up to ' * (len(copies) > 1)}"
        sentence += percent(abs(widest.slowdown))
        if alarms := [each for each in copies if each.verdict in ("slower", "faster")]:
            sentence += f", and {len(alarms)} of their {counted(len(copies), 'comparison')} raised a false alarm"
        yield sentence + "."
    if failed := list(dict.fromkeys(tally.name for _, tally in findings.checks if tally.failed)):
        yield f"Checks failed: {listed(failed)}."
    elif passed := sum(tally.passed for _, tally in findings.checks):
        yield f"{counted(passed, 'check')} passed, and none failed."
    if lost := sum(not repeated for _, repeated in findings.seen.failures):
        yield f"{counted(lost, 'trial')} failed or {'was' if lost == 1 else 'were'} void, and gave no sample."
    if missing := len(findings.contrasts.unavailable):
        yield f"{counted(missing, 'contrast')} could not be made; the reasons are below."
