"""The analyses, over turns that are not in a store."""

from turntap.analysis import compare as comparing
from turntap.analysis import diagnosis, report
from turntap.classify.turn_table import TurnTable


def build_report(turns, *arguments, **options):
    return report.build_report(TurnTable.of(turns), *arguments, **options)


def diagnose(turns):
    return diagnosis.diagnose(TurnTable.of(turns))


def compare(a, b, *names):
    return comparing.compare(TurnTable.of(a), TurnTable.of(b), *names)
