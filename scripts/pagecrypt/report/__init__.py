"""Reports of a run. Findings become a document of sections, which each format for people then lays out."""

import importlib
from collections.abc import Iterable

from pagecrypt.store.records import Record
from pagecrypt.store.run import Run

_MODULES = {"text": "text", "html": "page", "json": "as_json", "md": "markdown"}


def render(run: Run, format: str, records: Iterable[Record] | None = None) -> str:
    """The whole report, ending in a line feed. A caller that holds the run's `records` saves reading them again."""
    if format == "csv":
        from pagecrypt.report import sample_csv

        return sample_csv.render(run)
    from pagecrypt.report.findings import Findings

    module = importlib.import_module(f"{__name__}.{_MODULES[format]}")
    return str(module.render(Findings(run, records)))
