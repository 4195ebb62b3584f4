"""From turns to the text of a scrape: what is counted, and how labels stay bounded."""

import json
import time

import pytest

from tests.support.scraping import Scraped
from tests.support.turns import turn
from turntap.classify.catalogue import Blame, FindingCode
from turntap.classify.live_repairs import LiveRepair
from turntap.index.turn_feed import FeedBatch
from turntap.metrics.exposition import write_metrics
from turntap.metrics.model_labels import MAX_MODELS
from turntap.metrics.tally import TurnTally
from turntap.metrics.totals import Totals


@pytest.fixture
def count():
    """Counts a batch of turns, and returns a scrape."""
    tally, totals = TurnTally(pytest.fail), Totals()

    def add(*settled, unsettled=(), unclassified=0):
        report = tally.take(None, FeedBatch(settled, unsettled, True, unclassified))
        totals.add(json.loads(json.dumps(report)))
        return Scraped(write_metrics(totals.read()))

    return add


def flood(outcome, size=2000):
    return [turn(outcome, model=f"bogus-{number}") for number in range(size)]


def test_the_series_for_alerts_begin_at_zero(count):
    found = count()
    sizes = {"findings": len(FindingCode), "repairs": len(LiveRepair), "blamed_turns": len(Blame) + 1}
    for name, size in (sizes | {"unclassified_exchanges": 1}).items():
        assert [each.value for each in found.matching(f"{name}_total")] == [0] * size


def test_findings_repairs_and_blame_are_counted(count):
    count(turn(findings=["loop"], blame=Blame.MODEL), unclassified=2)
    found = count(turn(findings=["loop", "cache_broken"], live_repairs=["name_corrected"]))
    assert found.by("findings_total", "finding") == {"loop": 2, "cache_broken": 1}
    assert found.by("repairs_total", "repair") == {"name_corrected": 1}
    assert found.by("blamed_turns_total", "blame") == {"model": 1, "none": 1}
    assert found.total("unclassified_exchanges_total") == 2


def test_a_histogram_holds_the_answered_turns_up_to_each_bound(count):
    found = count(
        *(turn(latency=seconds) for seconds in (0.05, 1, 1.01, 9999)), turn("rejection", latency=0.01)
    )
    buckets = found.by("latency_seconds_bucket", "le")
    assert [buckets[bound] for bound in ("0.05", "0.5", "1.0", "2.5", "600.0", "+Inf")] == [1, 1, 2, 3, 3, 4]
    assert found.total("latency_seconds_sum") == pytest.approx(10001.06)


def test_tokens_that_the_server_did_not_tell_are_not_zero_and_a_counter_never_falls(count):
    count(turn(prompt_tokens=10))
    found = count(turn(prompt_tokens=-50))
    assert (found.total("prompt_tokens_total"), found.matching("cached_tokens_total")) == (10, [])


def test_the_unsettled_turns_are_those_of_the_last_batch(count):
    held = turn("server_error", model="real")
    for _ in range(2):
        assert count(unsettled=[held]).by("unsettled_turns", "model") == {"real": 1}
    assert count(held).matching("unsettled_turns") == []
    found = count(unsettled=flood("rejection"))
    assert (found.total("unsettled_turns"), len(found.matching("unsettled_turns"))) == (2000, MAX_MODELS)


@pytest.mark.parametrize(("outcome", "turns_needed"), [("rejection", 1), ("no_call", 2)])
def test_a_real_model_gets_its_label_after_a_flood_and_the_total_holds(count, outcome, turns_needed):
    assert len(count(*flood(outcome)).by("turns_total", "model")) == MAX_MODELS + 1
    for _ in range(turns_needed):
        found = count(turn(model="real"))
    assert found.by("turns_total", "model")["real"] == 1
    assert len(found.by("turns_total", "model")) == MAX_MODELS + 1
    assert found.total("turns_total") == 2000 + turns_needed


def test_a_flood_does_not_take_the_label_of_a_model_in_use(count):
    count(turn(model="real"))
    assert count(*flood("no_call")).by("turns_total", "model")["real"] == 1


def test_a_model_that_is_long_unused_gives_way_with_no_burst_in_the_others(count, monkeypatch):
    count(*(turn(model=f"old-{number}") for number in range(MAX_MODELS) for _ in range(50)))
    assert count(turn(model="new")).by("turns_total", "model")["(other)"] == 1
    tomorrow = time.monotonic() + 86400
    monkeypatch.setattr(time, "monotonic", lambda: tomorrow)
    found = count(turn(model="new")).by("turns_total", "model")
    assert (found["new"], found["(other)"], len(found)) == (1, 1, MAX_MODELS + 1)


def test_a_name_stays_one_short_label_whatever_it_holds(count):
    hostile = 'a"} 1\nturntap_lost_exchanges_total{x="\\'
    names = [hostile, "\x1b[2J\ud800", "", "x" * 100_000 + "1", "x" * 100_000 + "2"]
    found = count(*(turn(model=name) for name in names))
    labels = list(found.by("turns_total", "model"))
    assert labels[:3] == [hostile, "\\x1b[2J\\ud800", "(none)"]
    assert [len(label) for label in labels[3:]] == [128, 128]
    assert found.matching("lost_exchanges_total") == []
