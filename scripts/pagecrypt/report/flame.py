"""A differential flame graph: the variant's call stacks, coloured by how much more time each takes per transaction."""

import html
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pagecrypt.store.records import TrialRecord

_WIDTH = 960
_ROW_HEIGHT = 16
_CHARACTER_WIDTH = 6.7
_NARROWEST = 2.0
_DEEPEST = 64
# A frame that changed by this share of the baseline's whole time gets the full colour; by a fifth of it, a label.
_STRONG_CHANGE = 0.1
_LABELLED_CHANGE = _STRONG_CHANGE / 5
_NEUTRAL, _SLOWER, _FASTER = (238, 238, 238), (240, 128, 96), (120, 170, 230)


@dataclass
class _Frame:
    """Samples per transaction in a function and all that it calls."""

    variant: float = 0.0
    baseline: float = 0.0
    callees: dict[str, "_Frame"] = field(default_factory=dict)

    def path(self, stack: str) -> Iterator["_Frame"]:
        frame = self
        yield frame
        for name in stack.split(";")[:_DEEPEST]:
            frame = frame.callees.setdefault(name, _Frame())
            yield frame


def differential_svg(baseline_trials: Sequence[TrialRecord], variant_trials: Sequence[TrialRecord]) -> str | None:
    """An inline <svg> with callers above their callees, or None unless both sides have stacks.

    Widths are the variant's. A change is given as a share of the baseline's whole time.
    """
    root = _Frame()
    for stack, weight in _per_transaction(baseline_trials).items():
        for frame in root.path(stack):
            frame.baseline += weight
    for stack, weight in _per_transaction(variant_trials).items():
        for frame in root.path(stack):
            frame.variant += weight
    if not root.baseline or not root.variant:
        return None
    placed = list(_place("all", root, 0.0, 0, _WIDTH / root.variant))
    height = _ROW_HEIGHT * (1 + max(depth for *_, depth in placed))
    boxes = "".join(_box(name, frame, root, left, depth) for name, frame, left, depth in placed)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" role="img"'
        f' aria-label="Differential flame graph" font-family="monospace" font-size="11">{boxes}</svg>'
    )


def _per_transaction(trials: Sequence[TrialRecord]) -> dict[str, float]:
    """Or per trial, for a workload that counts no transactions."""
    sampled = [trial for trial in trials if trial.status == "ok" and trial.stacks]
    transactions = sum(trial.transactions or 1 for trial in sampled)
    samples = sum((Counter(trial.stacks) for trial in sampled), Counter[str]())
    return {stack: count / transactions for stack, count in samples.items()}


def _place(name: str, frame: _Frame, left: float, depth: int, scale: float) -> Iterator[tuple[str, _Frame, float, int]]:
    if frame.variant * scale < _NARROWEST:
        return
    yield name, frame, left, depth
    for callee_name, callee in sorted(frame.callees.items()):
        yield from _place(callee_name, callee, left, depth + 1, scale)
        left += callee.variant * scale


def _box(name: str, frame: _Frame, root: _Frame, left: float, depth: int) -> str:
    share = frame.variant / root.variant
    change = (frame.variant - frame.baseline) / root.baseline
    strength = min(abs(change) / _STRONG_CHANGE, 1)
    full = _SLOWER if change > 0 else _FASTER
    fill = "".join(f"{round(a + (b - a) * strength):02x}" for a, b in zip(_NEUTRAL, full, strict=True))
    # The change leads the label, so that it survives a narrow box and a print without colour.
    label = f"{change:+.0%} {name}" if abs(change) >= _LABELLED_CHANGE else name
    width, top = share * _WIDTH, depth * _ROW_HEIGHT
    room = int((width - 4) / _CHARACTER_WIDTH)
    shown = label if len(label) <= room else label[: room - 1] + "…" if room >= 4 else ""
    return (
        f"<g><title>{html.escape(name)}: {share:.1%} of the variant's time, {change:+.1%} against the baseline</title>"
        f'<rect x="{left:.1f}" y="{top}" width="{width:.1f}" height="{_ROW_HEIGHT}" fill="#{fill}" stroke="#fff"/>'
        + (f'<text x="{left + 2:.1f}" y="{top + 12}" fill="#000">{html.escape(shown)}</text>' if shown else "")
        + "</g>"
    )
