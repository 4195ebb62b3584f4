"""A memo gives what computing anew gives, and computes only for the parts that are new."""

from turntap.wire.memo import EpisodeMemo


def test_a_result_is_reused_only_for_the_very_same_parts():
    memo, one, other = EpisodeMemo(), {"a": 1}, {"a": 1.0}
    assert memo.reuse("name", [one], lambda: "first") == "first"
    assert memo.reuse("name", [one], lambda: "second") == "first"
    assert memo.reuse("another name", [one], lambda: "its own") == "its own"
    assert memo.reuse("name", [other], lambda: "equal") == "equal"
    assert memo.reuse("name", [other, one], lambda: "longer") == "longer"
    assert memo.reuse("name", [other], lambda: "shorter") == "shorter"


def test_a_growing_history_has_each_part_added_twice_at_most():
    memo, parts, added = EpisodeMemo(), [[number] for number in range(100)], []

    def add(total, stretch):
        added.extend(stretch)
        return total + sum(number for (number,) in stretch)

    for length in range(101):
        assert memo.fold(add, 0, parts[:length]) == sum(range(length))
    assert len(added) <= 2 * len(parts)
    assert memo.fold(add, 7, parts) == 7 + 4950
    assert memo.fold(add, 7, [[1], *parts[1:]]) == 7 + 4951
    assert memo.fold(add, 7, parts[:3]) == 7 + 3
