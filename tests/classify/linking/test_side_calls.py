"""Which turns are labelled as titles, subagents and summaries, and which look-alikes stay `main`."""

import json
import sqlite3
from contextlib import closing

import pytest

import turntap
from tests.support.grouping import place
from tests.support.recordings import record
from tests.support.replies import answering, asking, exchange, tool_call, user

QUESTION = "Plan a day in Paris."
ERRAND = "Find three museums that open on Mondays."
SUMMARY = "So far we learned that Paris is rainy today, that the Louvre is open, and that lunch is still to be booked."
MAIN = ("main", None)


def system(text):
    return {"role": "system", "content": text}


AGENT = system("You are a travel agent.")


def sent(messages, text=None, *calls, tools=True, headers=(), **fields):
    request = asking(*messages)
    if not tools:
        del request["tools"]
    return exchange(request, answering(text, *calls), request_headers=list(headers), **fields)


def call(number, **arguments):
    return tool_call(json.dumps(arguments or {"city": "Paris"}), call_id=f"call_{number}abcdefgh")


def step(made):
    return [
        {"role": "assistant", "content": None, "tool_calls": [made]},
        {"role": "tool", "content": "Done.", "tool_call_id": made["id"]},
    ]


def opening(question=QUESTION, **fields):
    return sent([AGENT, user(question)], None, call(1), **fields)


def title(*messages, **fields):
    messages = messages or (system("Reply with a title."), user(QUESTION))
    return sent(messages, "A day in Paris", tools=False, **fields)


def timed(exchanges, gap=1):
    for at, each in enumerate(exchanges):
        each.started = 1000 + at * (1 + gap)
        each.ended = each.started + 1
    return exchanges


def labels(*exchanges, gap=1):
    """Each turn's purpose, and the position from 1 of its parent episode's first turn."""
    return [(each.turn.purpose, each.turn.parent_episode) for each in place(timed(exchanges, gap))]


class TestTitles:
    @pytest.mark.parametrize(
        "messages",
        [
            [system("Reply with a title."), user(QUESTION)],
            [system("Be brief."), user("Write a title for this:"), user(f'"{QUESTION}"')],
            [user(f"Give this chat a title: {QUESTION}")],
            [user(f"Name this conversation.\n<chat>{QUESTION}</chat>\nUse five words.")],
        ],
    )
    def test_a_title_comes_before_its_episode_or_after(self, messages):
        assert labels(title(*messages), opening()) == [("title", 2), MAIN]
        assert labels(opening(), title(*messages)) == [MAIN, ("title", 1)]

    def test_the_harness_may_put_notes_before_the_question(self):
        assert labels(title(), opening(f"<note>It is May.</note>\n{QUESTION}")) == [("title", 2), MAIN]

    def test_a_question_asked_again_gets_its_own_title(self):
        assert labels(title(), opening(), title(), opening()) == [("title", 2), MAIN, ("title", 4), MAIN]
        assert labels(opening(), title(), opening(), title()) == [MAIN, ("title", 1), MAIN, ("title", 3)]

    def test_of_two_episodes_that_fit_only_a_session_chooses(self):
        one, other = [("X-Session-Id", "1")], [("X-Session-Id", "2")]
        assert labels(opening(), opening(), title())[2] == ("title", None)
        assert labels(opening(headers=one), opening(headers=other), title(headers=one))[2] == ("title", 1)

    def test_a_known_wording_needs_no_episode(self):
        assert labels(title(system("You are a title generator."), user("Hi"))) == [("title", None)]

    @pytest.mark.parametrize("before", [[], [AGENT], [system("Be brief.")]])
    def test_one_question_with_and_without_tools_is_no_title(self, before):
        question = "What is the title of Austen's last novel?"
        assert labels(title(*before, user(question)), opening(question)) == [MAIN, MAIN]

    def test_a_title_for_something_else_or_from_long_ago_is_no_side_call(self):
        assert labels(title(), opening("Plan a day in Rome.")) == [MAIN, MAIN]
        assert labels(title(), opening(), gap=3600) == [MAIN, MAIN]


class TestSubagents:
    DELEGATION = call(1, prompt=ERRAND)

    def session(self, task=ERRAND, **fields):
        child = [system("You run errands."), user(task)]
        return [
            sent([AGENT, user(QUESTION)], None, self.DELEGATION),
            sent(child, None, call(2), **fields),
            sent([*child, *step(call(2))], "The Louvre.", **fields),
            sent([AGENT, user(QUESTION), *step(self.DELEGATION)], "See the Louvre."),
        ]

    @pytest.mark.parametrize("task", [ERRAND, f"<note>It is May.</note>\n\n{ERRAND}"])
    def test_its_task_is_an_argument_of_its_parents_call(self, task):
        assert labels(*self.session(task)) == [MAIN, ("subagent", 1), ("subagent", 1), MAIN]

    def test_it_may_start_in_the_background_but_not_long_after(self):
        first, child, _, second = self.session()
        assert labels(first, second, child)[2] == ("subagent", 1)
        assert labels(first, second, child, gap=60)[2] == MAIN

    def test_headers_name_a_subagent_whose_task_was_reworded(self):
        first, child, *_ = self.session(
            "Museums?", headers=[("thread-id", "b"), ("x-codex-parent-thread-id", "a")]
        )
        assert labels(first, child) == [MAIN, ("subagent", None)]
        first.request_headers = [("thread-id", "a")]
        assert labels(first, child) == [MAIN, ("subagent", 1)]

    def test_another_sample_of_a_question_that_the_model_searched_for_is_none(self):
        samples = [sent([user(ERRAND)], None, call(number, query=ERRAND)) for number in (1, 2)]
        assert labels(*samples) == [MAIN, MAIN]

    def test_another_command_starts_no_subagent(self):
        assert labels(*self.session(notes={"command": "other"})) == [MAIN] * 4


class TestSummaries:
    HISTORY = (AGENT, user(QUESTION), *step(call(1)))

    @pytest.mark.parametrize("tools", [False, True])
    def test_a_reply_that_replaces_the_history_is_a_compaction(self, tools):
        summary = sent([*self.HISTORY, user("Sum up.")], SUMMARY, tools=tools)
        after = sent([AGENT, user(QUESTION), user(f"Earlier:\n{SUMMARY}")], "Have lunch.")
        assert labels(opening(), summary, after) == [MAIN, ("compaction", 1), MAIN]

    def test_a_plan_that_is_added_to_the_history_is_not(self):
        plan = sent([*self.HISTORY, user("Plan again.")], SUMMARY, tools=False)
        after = sent([*self.HISTORY, user(f"Plan:\n{SUMMARY}"), user("Go on.")], "Have lunch.")
        assert labels(opening(), plan, after) == [MAIN] * 3

    def test_an_answer_that_is_handed_to_the_next_task_is_not(self):
        after = sent([AGENT, user(f"Translate:\n{SUMMARY}")], "Il pleut.")
        assert labels(opening(), sent(self.HISTORY, SUMMARY), after) == [MAIN] * 3

    def test_a_known_wording_counts_only_at_the_start_of_a_line(self):
        wording = "Your task is to create a detailed summary of the conversation so far."
        for text, expected in [
            (f"No tools.\n{wording}", ("compaction", 1)),
            (f"Who wrote '{wording}'?", MAIN),
        ]:
            assert labels(opening(), sent([*self.HISTORY, user(text)], "Me."))[1] == expected

    def test_a_subagent_goes_on_after_its_own_compaction(self):
        first, child, *_ = TestSubagents().session()
        start = [system("You run errands."), user(ERRAND)]
        summary = sent([*start, *step(call(2)), user("Sum up.")], SUMMARY, tools=False)
        after = sent([*start, user(SUMMARY)], "The Louvre.")
        assert labels(first, child, summary, after) == [
            MAIN,
            ("subagent", 1),
            ("compaction", 2),
            ("subagent", 1),
        ]


def test_a_commit_message_serves_the_episode_whose_reply_it_quotes():
    wording = "You are an expert software engineer that generates concise, one-line Git commit messages."
    commit = sent([system(wording), user(f"ASSISTANT: {SUMMARY}\n# Diffs")], "docs: add Paris", tools=False)
    assert labels(sent([AGENT, user(QUESTION)], SUMMARY, tools=False), commit) == [MAIN, ("other", 1)]


def test_labels_reach_the_api_and_the_view_when_the_title_was_indexed_earlier(tmp_path):
    db, (first, second) = tmp_path / "t.db", timed([title(), opening()])
    record(db, first)
    assert [turn.purpose for turn in turntap.turns(db=db)] == ["main"]
    [episode] = record(db, second)
    expected = [("title", episode), MAIN]
    assert [(turn.purpose, turn.parent_episode) for turn in turntap.turns(db=db)] == expected
    with closing(sqlite3.connect(db)) as sql:
        assert (
            sql.execute("SELECT purpose, parent_episode FROM turns ORDER BY started").fetchall() == expected
        )
