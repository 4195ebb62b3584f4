"""A change of server with which `healthy` falls is named, and its look-alikes are not."""

import json
import random
import shlex
from dataclasses import replace

import pytest

import turntap
from tests.support.analysis import diagnose, table_from_turns
from tests.support.server_periods import NOON, OLD, record_periods
from tests.support.turns import turn
from turntap.analysis.diagnosis.server_changes import find_health_falls
from turntap.classify.stack_info import StackInfo
from turntap.store.scope import Scope, Subset
from turntap.times import format_time

UPGRADED = replace(OLD, version="0.24.0")
RETEMPLATED = replace(OLD, template_hash="bbbbbbbbbbbb")
GOOD, BAD = [1] * 20, [0] * 20


def traffic(*periods, start=NOON):
    """One-turn episodes. A period is a stack, 1 or 0 for each episode's health, and maybe the turns' other fields."""
    made = []
    for stack, healths, *fields in periods:
        for is_healthy in healths:
            verdict = {} if is_healthy else {"outcome": "rejection", "cause": "tools_unsupported"}
            own = {"stack": stack, "episode": f"e{len(made)}", "started": start + len(made)}
            made.append(turn(**verdict | own | dict(*fields)))
    return made


def told(turns):
    found = diagnose(turns)
    return found.server_changes, [note for note in found.notes if "changed" in note]


@pytest.mark.parametrize(
    ("new", "changed", "words"),
    [
        (UPGRADED, ["version"], "Ollama 0.23.0 → Ollama 0.24.0"),
        (RETEMPLATED, ["template"], "template aaaaaaaaaaaa → bbbbbbbbbbbb"),
        (replace(RETEMPLATED, name="llama.cpp"), ["version", "template"], "llama.cpp 0.23.0, template"),
    ],
)
def test_the_change_is_named_with_its_time_rates_and_causes(new, changed, words):
    [found], notes = told(traffic((OLD, GOOD), (new, [0, 0, 0, 1] * 5)))
    record = found.record()
    assert (record["changed"], notes) == (changed, [])
    assert words in record["evidence"]
    assert "100% (83–100) in 20 episodes before, and 25% (9–49) in 20 episodes after" in record["evidence"]
    assert (record["before"]["started"], record["after"]["started"]) == (NOON + 19, NOON + 20)
    assert record["causes"] == {"tools_unsupported": {"before": 0, "after": 0.75}}


LOOK_ALIKES = {
    "no fall": traffic((OLD, [1, 1, 0] * 9), (UPGRADED, [1, 0, 1] * 9)),
    "a rise": traffic((OLD, BAD), (UPGRADED, GOOD)),
    "no change": traffic((OLD, GOOD + BAD)),
    "only the context size": traffic((OLD, GOOD), (replace(OLD, context_size=4096), BAD)),
    "a fall that began before": traffic((OLD, GOOD * 3 + BAD), (UPGRADED, BAD)),
    "a fall that began later": traffic((OLD, GOOD), (UPGRADED, GOOD + BAD * 3)),
    "another model": traffic((OLD, GOOD), (UPGRADED, BAD, {"model": "other", "arm": "other"})),
    "another API": traffic((OLD, GOOD), (UPGRADED, BAD, {"api": "messages"})),
    "tools only afterwards": traffic((OLD, GOOD, {"offered": False}), (UPGRADED, BAD)),
    "another upstream": traffic((OLD, GOOD), (UPGRADED, BAD, {"upstream": "http://b"})),
    "another arm": traffic((OLD, GOOD), (UPGRADED, BAD, {"arm": "b"})),
    "another run": traffic((OLD, GOOD), (UPGRADED, BAD, {"run": "b"})),
    "two servers at one address": traffic(*[(OLD, GOOD[:8]), (UPGRADED, BAD[:8])] * 5),
    "a failed look-up": traffic((OLD, GOOD), (StackInfo(), BAD)),
    "half a look-up": traffic((OLD, GOOD), (replace(OLD, template_hash=None), BAD)),
    "an outage during the upgrade": traffic((OLD, GOOD), (StackInfo(), BAD), (UPGRADED, GOOD)),
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_look_alike_is_left_alone(name):
    assert told(LOOK_ALIKES[name]) == ([], [])


@pytest.mark.parametrize(
    "between", [(StackInfo(), BAD), (RETEMPLATED, [0])], ids=["a failed look-up", "a step on the way"]
)
def test_a_change_is_seen_across_what_comes_between(between):
    [found], _ = told(traffic((OLD, GOOD), between, (UPGRADED, BAD)))
    assert (found.changed, found.fall.after.episodes) == (["version"], 20)


def test_its_command_keeps_to_a_selection():
    [found], _ = told(traffic((OLD, GOOD), (UPGRADED, BAD)))
    arm, scope = f"{found.fall.first_after.run}:text", Scope(NOON, NOON + 99, ("seed 3",))
    subset = Subset(
        scope=scope, runs=[arm, "other"], turns=[], episodes=frozenset(), cut=0, plays=frozenset()
    )
    [command] = replace(found, subset=subset).steps[0].commands
    window = ["--since", format_time(NOON + 20), "--until", format_time(NOON + 99)]
    assert shlex.split(command) == ["turntap", "diagnose", arm, *window, "--episode", "seed 3"]


def test_a_change_that_was_undone_says_so():
    [found], _ = told(traffic((OLD, GOOD), (UPGRADED, BAD), (OLD, GOOD)))
    assert dict(found.fields)["since"].startswith("it changed back")
    assert "Go back" not in found.record()["fix"]


@pytest.mark.parametrize(
    "later",
    [(UPGRADED, [1, 1]), (UPGRADED, [0, 1] * 20), (UPGRADED, GOOD, {"api": "messages"})],
    ids=["two lucky episodes", "half of the way", "other traffic"],
)
def test_a_fall_that_has_not_ended_is_still_named(later):
    assert told(traffic((OLD, GOOD * 3), (UPGRADED, BAD), later))[0]


def test_the_fix_also_undoes_a_setting_that_changed_with_the_version():
    old, new = replace(OLD, context_size=32768), replace(UPGRADED, context_size=4096)
    [found], _ = told(traffic((old, GOOD), (new, BAD)))
    assert "undo context size 32768 → 4096" in found.steps[0].words


VLLM = StackInfo(name="vllm", version="0.10.2", template_hash="a")
MIDNIGHT = 1_700_006_400
DOUBTS = {
    "too few episodes": traffic((OLD, [1, 1]), (UPGRADED, [0, 0])),
    "is too few episodes": traffic((OLD, GOOD, {"episode": "long"}), (UPGRADED, BAD, {"episode": "long"})),
    "quantisation Q8_0 → Q2_K": traffic((OLD, GOOD), (replace(RETEMPLATED, quantisation="Q2_K"), BAD)),
    "rose again": traffic((OLD, GOOD * 3), (UPGRADED, BAD + GOOD)),
    "It rose again": traffic(
        (OLD, GOOD), (UPGRADED, BAD * 51 + GOOD)
    ),  # after the episodes that are compared
    "prints the date": traffic((VLLM, GOOD), (replace(VLLM, template_hash="b"), BAD), start=MIDNIGHT - 20),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_doubtful_case_is_only_a_note(doubt):
    changes, [note] = told(DOUBTS[doubt])
    assert not changes
    assert doubt in note


def alarms(runs, *periods):
    """In how many seeded runs a fall is proven. A period is a stack, a number of episodes and their mean health."""
    noise, count = random.Random(1), 0
    for _ in range(runs):
        turns = []
        for stack, episodes, mean in periods:
            for _ in range(episodes):
                # An episode's turns fail together, so a test over turns would often be fooled.
                own, name = noise.betavariate(mean, 1 - mean), f"e{len(turns)}"
                healths = [noise.random() < own for _ in range(noise.choice((1, 1, 2, 6)))]
                turns += traffic((stack, healths, {"episode": name}))
        count += any(fall.is_proven for fall in find_health_falls(table_from_turns(turns)))
    return count


def test_noise_seldom_raises_an_alarm_and_a_real_fall_does():
    assert alarms(100, (OLD, 15, 0.6), (UPGRADED, 15, 0.6)) <= 2
    assert alarms(20, (OLD, 25, 0.95), (UPGRADED, 25, 0.3)) >= 18


def test_a_new_agent_s_failures_are_not_laid_on_the_server(db):
    steady, new = (UPGRADED, "native_call", "opencode/1"), (UPGRADED, "rejection", "claude-cli/2")
    record_periods(db, (OLD, "native_call", "opencode/1"), new, new, new, steady)
    found = turntap.diagnose(db=db)
    assert found.diagnoses
    assert (found.server_changes, found.notes) == ((), ())


def test_every_output_names_the_change_and_its_command_works(db, cli):
    record_periods(db, (OLD, "native_call", "opencode/1"), (UPGRADED, "rejection", "opencode/2"))
    [change] = turntap.diagnose(db=db).server_changes
    assert (change.before.stack_version, change.after.stack_version) == ("0.23.0", "0.24.0")
    assert (change.before.healthy, change.after.healthy) == (1, 0)
    for command in ("diagnose --format " + each for each in ("table", "markdown", "json", "jsonl", "csv")):
        printed = cli(*command.split())
        assert "Ollama 0.23.0 → Ollama 0.24.0" in printed.out + printed.err, command
    printed = cli(*shlex.split(change.fix.splitlines()[-1])[1:], "--format", "json")
    assert [each["turns"] for each in json.loads(printed.out)["diagnoses"]] == [8]
