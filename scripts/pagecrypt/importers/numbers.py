"""Numbers as spreadsheets and people write them, with a decimal point or comma and marks between thousands."""

import re
from collections.abc import Iterable
from typing import Literal

Mark = Literal[".", ","]

_OTHER: dict[Mark, Mark] = {".": ",", ",": "."}
_SPACERS = " \u00a0\u202f\u2009'’"
_SHAPES = {
    mark: re.compile(
        rf"[+-]?(?:[0-9]*|[1-9][0-9]{{0,2}}(?P<gap>[{other}{_SPACERS}])(?:[0-9]{{2,3}}(?P=gap))*[0-9]{{3}})"
        rf"(?:[{mark}][0-9]*)?(?:[eE][+-]?[0-9]{{1,3}})?"
    )
    for mark, other in _OTHER.items()
}
_PLAIN = re.compile(r"(?![1-9][0-9]{0,2}\.[0-9]{3}$)[0-9]{1,30}(?:\.[0-9]{1,30})?")
_TO_PYTHON = {mark: str.maketrans(mark, ".", other + _SPACERS) for mark, other in _OTHER.items()}


def read_plain(text: str) -> float | None:
    """The quick way for most values: a positive number whose point, if it has one, cannot mark thousands."""
    return float(text) or None if _PLAIN.fullmatch(text) else None


def _read_number(text: str, mark: Mark) -> float | None:
    """The value of `text` if `mark` is the decimal mark, or None where it is then no number."""
    if not _SHAPES[mark].fullmatch(text):
        return None
    try:
        return float(text.translate(_TO_PYTHON[mark]))
    except ValueError:
        return None


def readings(text: str) -> dict[Mark, float]:
    """The value of `text` under each decimal mark that makes it a number."""
    return {mark: value for mark in _OTHER if (value := _read_number(text, mark)) is not None}


def marks_shown(texts: Iterable[str]) -> set[Mark]:
    """The decimal marks that are proved by numbers which can be read in only one way."""
    return {mark for text in texts if len(found := readings(text)) == 1 for mark in found}
