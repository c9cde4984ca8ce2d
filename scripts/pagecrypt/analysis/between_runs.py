"""Comparing a later run with an earlier one, and deciding whether that fails a gate."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pagecrypt.analysis.comparisons import Comparison, compare
from pagecrypt.analysis.observations import Cell, Observations
from pagecrypt.analysis.replicates import Sample, replicates
from pagecrypt.analysis.samples import Metric, Series


@dataclass(frozen=True)
class RunComparison:
    """Each comparison's variant is the same in both runs; its ratio is the new run's value over the old one's."""

    # (old, new) names.
    hosts: list[tuple[str, str]]
    comparisons: list[Comparison]
    only_old: list[Cell]
    only_new: list[Cell]
    # Of those only in the old run, the ones whose trials failed in the new.
    broken: list[Cell]

    def judged(self) -> list[Comparison]:
        """The comparisons that are able to fail a gate."""
        return [each for each in self.comparisons if each.verdict != "emulated" and each.ratio.interval]

    def slower_than(self, limit: float) -> list[Comparison]:
        """Those whose slowdown is beyond doubt, and is estimated at more than `limit`."""
        return [each for each in self.judged() if each.significant and each.slowdown > limit]


def compare_runs(old: Observations, new: Observations, margin: float) -> RunComparison:
    """Two runs of one host each are compared whatever the hosts are called; otherwise hosts are matched by name."""
    old_hosts, new_hosts = old.samples.hosts(), new.samples.hosts() or new.hosts()
    if len(old_hosts) == len(new_hosts) == 1:
        hosts = [(old_hosts[0], new_hosts[0])]
    else:
        hosts = [(host, host) for host in old_hosts if host in new_hosts]
    renamed = dict(hosts)
    before = {cell._replace(host=renamed.get(cell.host, cell.host)): metrics for cell, metrics in _cells(old)}
    after = dict(_cells(new))
    comparisons: list[Comparison] = []
    compared = set()
    for cell, metrics in after.items():
        sides = (_unpaired(metrics), _unpaired(before.get(cell, {})))
        for comparison in compare(cell.host, cell.workload, (cell.variant, cell.variant), sides, margin):
            comparisons.append(comparison)
            compared.add(cell)
    failed = {Cell(trial.host, trial.workload, trial.variant) for trial, _ in new.failures}
    only_old = [cell for cell in before if cell not in compared]
    only_new = [cell for cell in after if cell not in compared]
    return RunComparison(hosts, comparisons, only_old, only_new, [cell for cell in only_old if cell in failed])


def _cells(seen: Observations) -> Iterator[tuple[Cell, Mapping[Metric, Series]]]:
    for (host, workload), variants in seen.samples.series.items():
        for variant, metrics in variants.items():
            yield Cell(host, workload, variant), metrics


def _unpaired(metrics: Mapping[Metric, Series]) -> dict[Metric, Series]:
    """Block 1 of one run has nothing to do with block 1 of another. A run of many boots has one replicate in each."""
    unpaired = {}
    for metric, series in metrics.items():
        by_boot = len({sample.boot_id for sample in series.samples}) > 1
        unpaired[metric] = Series([Sample(log) for log in replicates(series.samples, by_boot=by_boot)], series.emulated)
    return unpaired
