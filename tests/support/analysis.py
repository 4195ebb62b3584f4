"""The analyses, over turns that are not in a store."""

import numpy as np

from turntap.analysis.compare.comparison import compare_tables
from turntap.analysis.diagnosis import build as diagnosis
from turntap.analysis.report import build as report
from turntap.classify.packed_metrics import METRIC_COLUMNS, QUANTITIES, pack_metrics
from turntap.classify.turn_table import TurnTable, renumber, unpack_metrics

FACTS = ("id", "source_turn", "repeat", "started", *QUANTITIES)


def table_from_turns(turns):
    """Build a table with every column, in which each turn is a kind of its own."""
    kept = list(turns)
    packed = (pack_metrics(turn, **{name: getattr(turn, name) for name in FACTS}) for turn in kept)
    columns = unpack_metrics(packed, METRIC_COLUMNS)
    columns["seq"] = columns["kind"] = np.arange(len(kept))
    columns["episode"], _ = renumber(np.array([turn.episode for turn in kept]))
    columns["family"], _ = renumber(np.array([turn.parent_episode or turn.episode for turn in kept]))
    return TurnTable(kept, columns, lambda seqs: [kept[seq] for seq in seqs])


def build_report(turns, *arguments, **options):
    return report.build_report(table_from_turns(turns), *arguments, **options)


def diagnose(turns):
    return diagnosis.diagnose(table_from_turns(turns))


def compare(a, b, *names):
    return compare_tables(table_from_turns(a), table_from_turns(b), *names)
