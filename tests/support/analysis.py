"""The analyses, over turns that are not in a store."""

from turntap.analysis.compare.comparison import compare_tables
from turntap.analysis.diagnosis import build as diagnosis
from turntap.analysis.report import build as report
from turntap.classify.turn_table import TurnTable


def build_report(turns, *arguments, **options):
    return report.build_report(TurnTable.from_turns(turns), *arguments, **options)


def diagnose(turns):
    return diagnosis.diagnose(TurnTable.from_turns(turns))


def compare(a, b, *names):
    return compare_tables(TurnTable.from_turns(a), TurnTable.from_turns(b), *names)
