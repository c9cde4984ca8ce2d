"""What all loads that pgbench drives share: clients, warm-up, latency percentiles and the time series."""

from abc import ABC
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from pagecrypt.errors import HarnessError
from pagecrypt.logs import pgbench
from pagecrypt.processes import describe_exit, last_lines
from pagecrypt.store.records import Measurement
from pagecrypt.workloads import Count, Outcome, TimedWorkload, Trial
from pagecrypt.workloads._latencies import percentiles

_LOG_PREFIX = "latencies"
# Logging a transaction costs pgbench about a microsecond, so only a random sample of them is logged.
_LOGGED_PER_SECOND = 2000
_MOST_LOGGED = 500_000
# Without a warm-up to judge by, a client is taken to be this fast.
_GUESSED_TPS_PER_CLIENT = 10_000
_MOST_SERIES_POINTS = 120


@dataclass(frozen=True)
class Driven:
    """A measured pgbench run: its output, and what every such load reports."""

    output: str
    outcome: Outcome


class PgbenchLoad(TimedWorkload, ABC):
    SWEEPS: ClassVar[tuple[str, ...]] = ("protocol", "rate", "clients")
    QUICK: ClassVar[dict[str, Any]] = {"duration": "2s", "warmup": "1s", "clients": 2}

    clients: Annotated[Count, Field(le=10_000)] = 4
    # By default one for each client, up to the load generator's cores.
    threads: Count | None = None
    protocol: Literal["simple", "extended", "prepared"] = "simple"
    # Transactions a second, to show tail latency at a fixed load. Latency then includes any wait to be sent.
    rate: Annotated[float, Field(gt=0)] | None = None

    def server_settings(self) -> dict[str, str]:
        return {"max_connections": str(self.clients + 20)} if self.clients > 80 else {}

    def drive(self, trial: Trial, arguments: Sequence[str], *, sample_latencies: bool = True) -> Driven:
        """Warm up, then measure. `arguments` choose the scripts; their files lie in `trial.scratch`."""
        tps = self.rate or float(_GUESSED_TPS_PER_CLIENT * self.clients)
        if self.warmup:
            # With its own seed, or the measured run would find exactly its rows in the cache.
            tps = pgbench.parse(self._pgbench(trial, arguments, self.warmup, trial.seed + 500)).tps
        share = min(_LOGGED_PER_SECOND, _MOST_LOGGED / self.duration) / max(tps, 1) if sample_latencies else 1
        logging = ["--log", f"--log-prefix={_LOG_PREFIX}", f"--sampling-rate={min(1, share):.9f}"]
        progress = f"--progress={max(1, round(self.duration / _MOST_SERIES_POINTS))}"
        with trial.measured():
            output = self._pgbench(trial, [*arguments, *logging, progress], self.duration, trial.seed)
        result = pgbench.parse(output)
        throughput = [Measurement("tps", result.tps, "tps", "higher")]
        latencies = percentiles(logged_latencies_ms(trial.scratch))
        outcome = Outcome(
            # At a fixed rate the throughput is given, and the latency is the result.
            [*reversed(latencies), *throughput] if self.rate else [*throughput, *latencies],
            transactions=result.transactions,
            series={"tps": result.progress} if result.progress else {},
            warnings=list(result.warnings),
        )
        return Driven(output, outcome)

    def _pgbench(self, trial: Trial, arguments: Sequence[str], seconds: float, seed: int) -> str:
        threads = min(self.clients, self.threads or trial.client.core_count())
        argv: list[str | Path] = [trial.setup.installation.program("pgbench"), "--no-vacuum", *arguments]
        argv += [f"--client={self.clients}", f"--jobs={threads}", f"--protocol={self.protocol}"]
        argv += [f"--time={max(1, round(seconds))}", f"--random-seed={seed}"]
        argv += [f"--rate={self.rate}"] if self.rate else []
        finished = trial.client.run(argv, folder=trial.scratch)
        if finished.returncode != 0:
            raise HarnessError(f"pgbench {describe_exit(finished.returncode)}", detail=last_lines(finished.stderr, 4))
        return finished.stdout + finished.stderr


def logged_latencies_ms(folder: Path) -> list[float]:
    """The third field of a log line is the latency in microseconds, or a word for a failed transaction."""
    latencies = []
    for path in folder.glob(f"{_LOG_PREFIX}.*"):
        with path.open() as log:
            latencies += [int(field) / 1000 for line in log if (field := line.split(" ", 3)[2]).isdigit()]
    return latencies
