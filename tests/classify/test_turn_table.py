"""A `TurnTable`'s rules see only what is equal within a kind, and `EpisodeGroups` groups its rows."""

import numpy as np
import pytest

from tests.support.analysis import table_from_turns
from tests.support.turns import turn
from turntap.classify.turn_table import EpisodeGroups, TurnTable


@pytest.mark.parametrize(
    "rule",
    [
        lambda kind: kind.latency > 0.003,
        lambda kind: kind.episode == "e",
        lambda kind: bool(kind.calls),
        lambda kind: bool(kind.findings[0].evidence),
    ],
)
@pytest.mark.parametrize("method", ["count", "where"])
def test_a_rule_on_a_field_that_differs_within_a_kind_fails(method, rule):
    with pytest.raises(AttributeError):
        getattr(table_from_turns([turn(findings=["loop"])]), method)(rule)


def test_a_kinds_example_is_its_first_whole_turn():
    turns = [turn(latency=1.0), turn("no_call", latency=2.0), turn(latency=3.0)]
    columns = {"seq": np.arange(3), "kind": np.array([7, 5, 7]), "episode": np.zeros(3)}
    table = TurnTable.from_columns(columns, lambda seqs: [turns[seq] for seq in seqs])
    assert [table.example(kind).latency for kind in table.kinds] == [1.0, 2.0]
    assert table.count(lambda kind: kind.outcome == "native_call") == 2


def test_rows_are_grouped_in_order_of_episode_number():
    groups = EpisodeGroups(np.array([4, 0, 4, 4]))
    assert (len(groups), groups.firsts.tolist(), groups.sizes().tolist()) == (2, [1, 0], [1, 3])
    assert groups.counts(np.array([True, False, True, False])).tolist() == [0, 2]
    assert groups.means(np.array([1.0, 5.0, 2.0, 6.0])).tolist() == [5.0, 3.0]


def test_no_rows_make_no_groups():
    groups = EpisodeGroups(np.array([], int))
    assert (len(groups), len(groups.counts(np.array([], bool))), len(groups.means(np.array([])))) == (0, 0, 0)
