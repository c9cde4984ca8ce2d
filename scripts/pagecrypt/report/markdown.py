"""The report as Markdown. It uses no HTML and lines its tables up, so that it also reads well in a plain mail."""

import re
from collections.abc import Iterator

from rich.cells import cell_len

from pagecrypt.report import outline
from pagecrypt.report.document import Block, Bullets, Depth, Paragraph, Table
from pagecrypt.report.findings import Findings
from pagecrypt.report.wording import one_line

# An underscore inside a word is no markup, and a sign or digit is only at the start of a paragraph.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")
_LIST_MARK = re.compile(r"^\s*([0-9]*)([-+=]|(?<=[0-9])[.)](?=\s|$))")
_WIDEST_PADDING = 44


def render(findings: Findings) -> str:
    document = outline.document(findings, Depth.MESSAGE)
    parts = [f"# {_escaped(document.title)}", _paragraph(document.subtitle)]
    for section in document.sections:
        parts.append(f"## {_escaped(section.title)}")
        parts += ["\n".join(_block(block)) for block in section.blocks]
    return "\n\n".join(parts) + "\n"


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text).strip())


def _paragraph(text: str) -> str:
    return _LIST_MARK.sub(r"\1\\\2", _escaped(text))


def _block(block: Block) -> Iterator[str]:
    match block:
        case Paragraph(tone="code"):
            yield f"    {one_line(block.text)}"
        case Paragraph(tone="alert"):
            yield f"> **{_escaped(block.text)}**"
        case Paragraph():
            yield _paragraph(block.text)
        case Bullets():
            yield from (f"- {_paragraph(item)}" for item in block.items)
        case Table():
            yield from _table(block)


def _table(table: Table) -> Iterator[str]:
    """Markdown has no heading inside a table, so each group is a table of its own."""
    for position, group in enumerate(table.groups):
        rows = [list(map(_escaped, table.titles))]
        rows += [["· " * row.minor + _escaped(row.cells[0]), *map(_escaped, row.cells[1:])] for row in group.rows]
        widths = [min(max(3, *map(cell_len, column)), _WIDEST_PADDING) for column in zip(*rows, strict=True)]
        rule = ["-" * (width - 1) + (":" if right else "-") for width, right in zip(widths, table.numeric, strict=True)]
        if position:
            yield ""
        if group.heading:
            yield from (f"### {_escaped(group.heading)}", "")
        for cells in (rows[0], rule, *rows[1:]):
            gaps = [" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)]
            padded = (gap + c if right else c + gap for c, gap, right in zip(cells, gaps, table.numeric, strict=True))
            yield f"| {' | '.join(padded)} |"
