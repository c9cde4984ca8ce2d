"""The report for a terminal: short, and at most 100 columns wide."""

import itertools
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, chop_cells

from pagecrypt.report import outline
from pagecrypt.report.document import Block, Bullets, Depth, Document, Paragraph, Table
from pagecrypt.report.findings import Findings
from pagecrypt.report.wording import one_line

WIDTH = 100
_GAP = "  "


def render(findings: Findings) -> str:
    return lay_out(outline.document(findings, Depth.TERMINAL))


def lay_out(document: Document) -> str:
    lines = _wrap(f"{document.title} ({document.subtitle})", WIDTH)
    for position, section in enumerate(document.sections):
        lines.append("")
        if position or section.title != "Answer":
            title = _wrap(section.title, WIDTH)
            lines += [*title, "-" * max(map(cell_len, title))]
        for place, block in enumerate(section.blocks):
            if place and not (isinstance(block, Paragraph) and block.tone == "aside"):
                lines.append("")
            lines += _block(block)
    return "".join(line.rstrip() + "\n" for line in lines)


def _block(block: Block) -> Iterator[str]:
    match block:
        case Paragraph(tone="alert"):
            yield from _hanging("! ", block.text)
        case Paragraph():
            yield from _wrap(block.text, WIDTH)
        case Bullets():
            for item in block.items:
                yield from _hanging("* ", item)
        case Table():
            yield from _table(block)


def _wrap(text: str, width: int) -> list[str]:
    """Counts the cells of a terminal, of which some characters take two."""
    text = one_line(text)
    if cell_len(text) <= width:
        return [text]
    lines = [""]
    for word in (piece for whole in text.split() for piece in _pieces(whole, width)):
        if lines[-1] and cell_len(f"{lines[-1]} {word}") > width:
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".lstrip()
    return lines


def _pieces(word: str, width: int) -> Iterator[str]:
    """A word that is too long breaks after a hyphen, if it has one."""
    rest = ""
    for chunk in chop_cells(word, width):
        rest += chunk
        while cell_len(rest) > width:
            fitting = chop_cells(rest, width)[0] or rest[0]
            piece = fitting[: fitting.rfind("-", 1) + 1] or fitting
            yield piece
            rest = rest[len(piece) :]
    if rest:
        yield rest


def _hanging(mark: str, text: str) -> list[str]:
    return [(" " * len(mark) if at else mark) + line for at, line in enumerate(_wrap(text, WIDTH - len(mark)))]


def _table(table: Table) -> Iterator[str]:
    indent = 2 * any(group.heading for group in table.groups)
    rows = [row for group in table.groups for row in group.rows]
    widths = [
        max(cell_len(title), *(cell_len(one_line(row.cells[at])) + 2 * (row.minor and not at) for row in rows))
        for at, title in enumerate(table.titles)
    ]
    # The widest column gives way first, and words sooner than numbers.
    widths = [min(width, WIDTH) for width in widths]
    while indent + sum(widths) + len(_GAP) * (len(widths) - 1) > WIDTH:
        widths[max(range(len(widths)), key=lambda at: widths[at] * (0.6 if table.numeric[at] else 1))] -= 1
    yield from _row(table.titles, widths, table.numeric, indent, 0)
    for group in table.groups:
        if group.heading:
            yield from _wrap(group.heading, WIDTH)
        for row in group.rows:
            yield from _row(row.cells, widths, table.numeric, indent, 2 * row.minor)


def _row(
    cells: Sequence[str], widths: Sequence[int], numeric: Sequence[bool], indent: int, inset: int
) -> Iterator[str]:
    widths = [widths[0] - inset, *widths[1:]]
    columns = list(map(_wrap, cells, widths))
    if len(columns[0]) > 1:  # Indented, so that the rest of a name does not look like another row.
        first, *rest = _wrap(cells[0], widths[0] - 1)
        columns[0] = [first, *(" " + line for line in rest)]
    for parts in itertools.zip_longest(*columns, fillvalue=""):
        padded = (
            " " * (width - cell_len(part)) + part if right else part + " " * (width - cell_len(part))
            for part, width, right in zip(parts, widths, numeric, strict=True)
        )
        yield " " * (indent + inset) + _GAP.join(padded)
