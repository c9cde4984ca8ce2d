"""How many blocks a wanted precision takes."""

import math
import statistics
from collections.abc import Sequence

from pagecrypt.analysis.intervals import t_quantile


def blocks_needed(pilot_log_ratios: Sequence[float], precision: float) -> int:
    """Stein's two-stage rule: the total, pilot included, for a 95% interval within `precision` (0.01 is 1%).

    Call it once, on a pilot of at least two blocks. Asking again as blocks come in would be stopping at will.
    """
    pilot_blocks = len(pilot_log_ratios)
    spread = statistics.stdev(pilot_log_ratios) / math.log1p(precision)
    return max(pilot_blocks, math.ceil((t_quantile(pilot_blocks - 1) * spread) ** 2))


def blocks_for_fresh_run(deviation: float, precision: float) -> int:
    """The fewest blocks whose 95% interval is expected within `precision`, if one block's log ratio has `deviation`."""
    spread = deviation / math.log1p(precision)
    # The normal quantile gives a lower bound, which is at most a few blocks short.
    blocks = max(2, math.ceil((1.959963 * spread) ** 2))
    while blocks < 10**6 and t_quantile(blocks - 1) * spread > math.sqrt(blocks):
        blocks += 1
    return blocks
