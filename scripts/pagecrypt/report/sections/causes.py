"""Why it is slower."""

from pagecrypt.report.document import Depth, Section
from pagecrypt.report.findings import Findings


def attribution(findings: Findings, depth: Depth) -> Section:
    return Section("Where the time went")
