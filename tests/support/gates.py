"""Builders of a gate's summaries."""

from turntap.analysis.gate.summary import GateSummary, SummaryRow


def summary_row(size, missed=(), **fields):
    return SummaryRow(rate=1 - len(missed) / size, size=size, missed={f"c{n}": 0 for n in missed}, **fields)


def summary(suite="abc", doubts=(), **rows):
    return GateSummary(turntap_reference=1, run="r", setting="m", suite=suite, rows=rows, doubts=doubts)
