"""Latency percentiles, named alike for every load."""

import statistics

from pagecrypt.store.records import Measurement

# With fewer, the 99th percentile would be little more than the maximum.
_FEWEST_FOR_P99 = 100


def percentiles(latencies_ms: list[float]) -> list[Measurement]:
    found = {"latency_p50": statistics.median(latencies_ms)} if latencies_ms else {}
    if len(latencies_ms) >= _FEWEST_FOR_P99:
        found["latency_p99"] = statistics.quantiles(latencies_ms, n=100, method="inclusive")[98]
    return [Measurement(metric, value, "ms", "lower") for metric, value in found.items()]
