"""A run's samples by workload and variant, and their geometric means."""

import math
from collections import defaultdict
from collections.abc import Iterable

from pagecrypt.analysis.intervals import Estimate, one_sample
from pagecrypt.store.records import Record, TrialRecord

CYCLES = "cycles_per_byte"
NANOSECONDS = "nanoseconds_per_byte"


class Levels:
    def __init__(self, records: Iterable[Record]) -> None:
        # By (workload, metric), variant and round.
        self._logs: dict[tuple[str, str], dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
        for trial in records:
            if isinstance(trial, TrialRecord) and trial.is_sample:
                for each in trial.measurements:
                    self._logs[trial.workload, each.metric][trial.variant][trial.block] = math.log(each.value)

    def means(self, workload: str, metric: str = CYCLES) -> dict[str, float]:
        """By variant. Empty for a workload that was not measured."""
        return {name: one_sample([*logs.values()]).value for name, logs in self._logs[workload, metric].items()}

    def speed(self, ours: tuple[str, str], theirs: tuple[str, str]) -> Estimate:
        """How many times as fast one (workload, variant) is as another, paired by round."""
        our_logs, their_logs = (self._logs[workload, CYCLES][variant] for workload, variant in (ours, theirs))
        return one_sample([their_logs[block] - log for block, log in our_logs.items() if block in their_logs])
