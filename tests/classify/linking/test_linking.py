"""Which attempts are joined into a turn, and which turns into an episode."""

import itertools
import random

import pytest

from tests.support.grouping import episodes_and_turns, place
from tests.support.replies import answering, asking, exchange, tool_call, user
from turntap.classify.episode.detectors import TurnFacts
from turntap.classify.episode.turn_verdict import decide_turn
from turntap.classify.verdict import Outcome
from turntap.wire.exchange import Ending

SYSTEM = {"role": "system", "content": "You are a travel agent."}
TASK = user("Plan a day in Paris.")
FAILURE = {"error": {"message": "boom"}}
SUMMARY = "So far we learned that Paris is rainy today, that the Louvre is open, and that lunch is still to be booked."


def assistant(text=None, *calls):
    return {"role": "assistant", "content": text, "tool_calls": list(calls)}


def result(text, call_id=""):
    return {"role": "tool", "content": text, "tool_call_id": call_id}


def weather(city, call_id):
    return tool_call(f'{{"city": "{city}"}}', call_id=call_id)


def one_after_another(*exchanges, gap=0.5):
    for at, each in enumerate(exchanges):
        each.started = 1000 + at * (1 + gap)
        each.ended = each.started + 1
    return exchanges


def sdk(count):
    return {"request_headers": [("X-Stainless-Retry-Count", str(count))]}


def failing(status=500, request=None, **fields):
    return exchange(request, FAILURE, status=status, **fields)


def links(exchanges):
    return [(placement.turn.link, placement.turn.certain) for placement in place(exchanges)]


class TestRetries:
    def test_the_header_proves_a_retry(self):
        attempts = one_after_another(
            failing(**sdk(0)), failing(**sdk(1)), exchange(None, answering("Hi"), **sdk(2))
        )
        placed = place(attempts)
        assert [(each.retry, each.certain) for each in placed] == [
            (None, True),
            *[("retry_header", True)] * 2,
        ]
        assert placed[0].turn.outcomes == "server_error server_error no_call"
        assert placed[0].turn.deciding == 3

    def test_refused_samples_are_joined_as_retries_but_not_with_certainty(self):
        placed = place(one_after_another(failing(400), failing(400), failing(400), gap=0.1))
        assert [(each.retry, each.certain) for each in placed[1:]] == [("same_request", False)] * 2

    def test_key_order_and_per_request_metadata_do_not_matter(self):
        first = asking() | {"client_metadata": {"sent": 1}}
        second = dict(reversed(first.items())) | {"client_metadata": {"sent": 2}}
        assert episodes_and_turns(one_after_another(failing(500, first), failing(500, second)))[1] == [1, 1]

    def test_another_seed_is_another_request(self):
        attempts = one_after_another(failing(500, asking(seed=1)), failing(500, asking(seed=2)))
        assert episodes_and_turns(attempts)[1] == [1, 2]

    def test_samples_after_a_good_reply_are_not_retries(self):
        samples = one_after_another(*(exchange(None, answering("Sunny.")) for _ in range(3)))
        assert episodes_and_turns(samples) == ([1, 2, 3], [1, 2, 3])

    def test_workers_that_time_out_together_are_not_each_other_s_retries(self):
        workers = [
            exchange(status=None, started=1000 + n / 100, ended=1000.3 + n / 100, ending=Ending.CLIENT_LEFT)
            for n in range(3)
        ]
        assert episodes_and_turns(workers)[1] == [1, 2, 3]

    def test_each_worker_s_retry_joins_its_own_failure(self):
        order = [("a", 0), ("b", 0), ("b", 1), ("a", 1)]
        attempts = one_after_another(
            *(failing(connection=name, **sdk(count)) for name, count in order), gap=0.1
        )
        assert episodes_and_turns(attempts)[1] == [1, 2, 2, 1]

    def test_the_same_failure_much_later_is_a_new_turn(self):
        assert episodes_and_turns(one_after_another(failing(), failing(), gap=600))[1] == [1, 2]

    @pytest.mark.parametrize("unusable", [answering(""), answering("It is", finish="length")])
    def test_a_request_repeated_after_an_unusable_reply_is_a_probable_retry(self, unusable):
        second = place(one_after_another(exchange(None, unusable), exchange(None, answering("Sunny."))))[1]
        assert (second.retry, second.certain) == ("after_unusable", False)

    def test_an_sdk_s_samples_that_hit_max_tokens_stay_apart(self):
        samples = [exchange(None, answering("It is", finish="length"), **sdk(0)) for _ in range(2)]
        assert episodes_and_turns(one_after_another(*samples))[1] == [1, 2]

    def test_a_hang_up_that_is_retried_was_a_timeout_even_if_we_saw_it_late(self):
        flowing = b'data: {"choices": [{"delta": {"content": "It"}}]}\n\n'
        left = exchange(None, flowing, started=0, first_byte=1, last_byte=5, ended=5.1, reads=9)
        left.ending = Ending.CLIENT_LEFT
        assert place([left])[0].turn.outcomes == "cancelled"
        retried = place([left, exchange(None, answering("Sunny."), started=5.05, ended=6)])[1]
        attempts = retried.turn.outcomes.split()
        facts = TurnFacts(outcome=Outcome.NO_CALL, evidence="", attempt_outcomes=attempts)
        assert (decide_turn(facts).attempt_outcomes, retried.turn.seq) == (["timeout", "no_call"], 1)

    @pytest.mark.parametrize("field", ["run", "episode_label"])
    def test_different_labels_are_never_joined(self, field):
        attempts = one_after_another(failing(**{field: "a"}, **sdk(0)), failing(**{field: "b"}, **sdk(1)))
        assert episodes_and_turns(attempts) == ([1, 2], [1, 2])

    def test_nothing_in_a_replay_is_a_retry(self):
        sent = one_after_another(*(failing(arm="a", episode_label="source") for _ in range(2)))
        assert episodes_and_turns(sent) == ([1, 1], [1, 2])


class TestEpisodes:
    @pytest.mark.parametrize("ids", ["unique", "numbered", "absent"])
    def test_parallel_workers_that_share_an_opening_stay_apart(self, ids):
        def turns_of(worker):
            history = [SYSTEM, TASK]
            for step in range(3):
                call_id = {
                    "unique": f"call_w{worker}s{step}abcdef",
                    "numbered": f"call_{step}",
                    "absent": "",
                }[ids]
                call = weather("Paris" if ids == "unique" else f"Paris {worker}", call_id)
                yield worker, exchange(asking(*history), answering(None, call))
                history += [assistant(None, call), result("rain", call_id)]

        workers = [turns_of(worker) for worker in range(100)]
        order = list(range(100)) * 3
        random.Random(0).shuffle(order)
        owners, exchanges = zip(*(next(workers[worker]) for worker in order), strict=True)
        episodes, _ = episodes_and_turns(one_after_another(*exchanges))
        assert len(set(episodes)) == len(set(zip(owners, episodes, strict=True))) == 100

    def test_workers_with_identical_replies_still_make_one_episode_each(self):
        call = weather("Paris", "")
        firsts = [exchange(asking(TASK), answering(None, call)) for _ in range(50)]
        seconds = [
            exchange(asking(TASK, assistant(None, call), result("rain")), answering("Rain."))
            for _ in range(50)
        ]
        episodes, _ = episodes_and_turns(one_after_another(*firsts, *seconds))
        assert sorted(episodes) == sorted([*range(1, 51)] * 2)

    def test_a_restated_reply_still_matches(self):
        first = exchange(
            asking(TASK),
            answering("<think>Hm.</think> Looking. \n", tool_call('{"days":1,  "city":"Zürich"}')),
        )
        echo = assistant("", tool_call('{"city": "Z\\u00fcrich", "days": 1}', call_id="x"))
        parts = {"role": "user", "content": [{"type": "text", "text": TASK["content"] + "\n"}]}
        second = exchange(asking(parts, echo, result("rain")), answering("Rain."))
        assert links(one_after_another(first, second))[1] == ("echo", True)

    def test_a_second_continuation_is_a_branch_of_the_same_episode(self):
        after = [
            exchange(asking(TASK, assistant("Gladly."), user(more)), answering("Fine.")) for more in "AB"
        ]
        turns = one_after_another(exchange(asking(TASK), answering("Gladly.")), *after)
        assert links(turns)[1:] == [("echo", True), ("branch", False)]

    @pytest.mark.parametrize(
        ("then", "link"),
        [
            ([TASK, user("Please call a tool.")], "prefix"),
            ([user(TASK["content"] + "\nError: no reply.")], "grown"),
        ],
    )
    def test_a_history_that_leaves_out_a_reply_is_joined(self, then, link):
        turns = one_after_another(
            exchange(asking(TASK), answering("")), exchange(asking(*then), answering("Fine."))
        )
        assert links(turns)[1] == (link, False)

    def test_a_longer_question_after_a_plain_answer_is_a_new_episode(self):
        longer = user(TASK["content"] + "\nThink step by step.")
        turns = one_after_another(*(exchange(asking(each), answering("Walk.")) for each in (TASK, longer)))
        assert episodes_and_turns(turns)[0] == [1, 2]

    @pytest.mark.parametrize("with_ids", [True, False])
    @pytest.mark.parametrize("rewrite", ["trim", "trim the task too", "blank", "new system prompt"])
    def test_a_rewritten_history_stays_one_episode(self, rewrite, with_ids):
        history, turns = [], []
        for step in range(5):
            call = weather(f"Town {step}", f"call_{step}abcdefgh" if with_ids else "")
            sent = {
                "trim": [SYSTEM, TASK, *history[-2:]],
                "trim the task too": [SYSTEM, *[TASK, *history][-2:]],
                "blank": [SYSTEM, TASK, *(m | {"content": ""} for m in history[:-1]), *history[-1:]],
                "new system prompt": [SYSTEM | {"content": f"It is {step} o'clock."}, TASK, *history],
            }[rewrite]
            turns.append(exchange(asking(*sent), answering(None, call)))
            history += [assistant(None, call), result(f"{step} degrees", call["id"])]
        assert episodes_and_turns(one_after_another(*turns)) == ([1] * 5, [1, 2, 3, 4, 5])

    def test_a_restart_from_a_summary_stays_one_episode(self):
        call = weather("Paris", "call_abcdefgh")
        history = [SYSTEM, TASK, assistant(None, call), result("rain", call["id"])]
        turns = one_after_another(
            exchange(asking(SYSTEM, TASK), answering(None, call)),
            exchange(asking(*history, user("Summarise."), tools=()), answering(SUMMARY)),
            exchange(
                asking(SYSTEM, user(f"{TASK['content']} Summary: {SUMMARY} Go on.")), answering("Book.")
            ),
        )
        assert episodes_and_turns(turns)[0] == [1, 1, 1]
        assert links(turns)[2] == ("quoted", False)

    def test_a_judge_that_quotes_an_answer_is_its_own_episode(self):
        turns = one_after_another(
            exchange(asking(SYSTEM, TASK), answering(SUMMARY)),
            exchange(asking(user(f"Grade this:\n{SUMMARY}"), tools=()), answering("7")),
        )
        assert episodes_and_turns(turns)[0] == [1, 2]

    def test_bare_prompts_link_by_their_start_and_the_reply_chooses(self):
        def completion(prompt, text):
            reply = {"choices": [{"index": 0, "text": text, "finish_reason": "stop"}]}
            return exchange({"model": "m", "prompt": prompt}, reply, path="/v1/completions")

        opening = "<s>[INST] Plan a day. [/INST]"
        turns = one_after_another(
            completion(opening, "[walk()]"),
            completion(opening, "[ride()]"),
            completion(opening + "[walk()]</s>[INST] done [/INST]", "Good."),
            completion(opening + "[ride()]</s>[INST] done [/INST]", "Good."),
        )
        assert episodes_and_turns(turns)[0] == [1, 2, 1, 2]

    def test_previous_response_id_names_the_parent(self):
        def response(name, **fields):
            output = [{"type": "message", "content": [{"type": "output_text", "text": "Yes."}]}]
            reply = {"id": name, "object": "response", "status": "completed", "output": output}
            return exchange({"model": "m", "input": "More?", **fields}, reply, path="/v1/responses")

        turns = one_after_another(response("r1"), response("r2"), response("r3", previous_response_id="r1"))
        assert episodes_and_turns(turns)[0] == [1, 2, 1]
        assert links(turns)[2] == ("response_id", True)

    def test_a_label_or_a_session_joins_what_nothing_else_would(self):
        count = itertools.count()

        def unrelated(**fields):
            return exchange(asking(user(f"Question {next(count)}")), answering("Yes."), **fields)

        session = {"request_headers": [("thread-id", "t")]}
        turns = one_after_another(
            unrelated(episode_label="e"),
            unrelated(**session),
            unrelated(episode_label="e"),
            unrelated(**session),
        )
        assert episodes_and_turns(turns)[0] == [1, 2, 1, 2]
        assert links(turns)[2:] == [("label", True), ("session", False)]

    def test_requests_that_cannot_be_read_are_linked_too(self):
        turns = one_after_another(
            failing(400, b"{"), failing(400, b"{"), failing(400, b"["), failing(400, {})
        )
        assert episodes_and_turns(turns)[1] == [1, 1, 2, 3]


def completing(prompt, text):
    reply = {"choices": [{"text": text, "finish_reason": "stop"}]}
    return exchange({"prompt": prompt}, reply, path="/v1/completions")


def test_a_bare_prompt_may_lose_its_thinking_or_gain_functions():
    start, thought, sorry = "Be brief. " * 30, "<think>\nHm.\n</think>\n\n", "I have no function for that."
    turns = one_after_another(
        completing(f"{start}<user>Go<bot>", f"{thought}[ls()]"),
        completing(f"{start}<user>Go<bot>{thought}[ls()]<tool>a<bot>", f"{thought}Done"),
        completing(f"{start}<user>Go<bot>[ls()]<tool>a<bot>Done<user>Copy it<bot>", sorry),
        completing(f"{start}cp<user>Go<bot>[ls()]<tool>a<bot>Done<user>Copy it<bot>{sorry}<user>", "[cp()]"),
    )
    assert episodes_and_turns(turns)[0] == [1, 1, 1, 1]


def test_a_worked_example_is_not_an_earlier_reply():
    requests = (asking(SYSTEM, TASK, assistant("Yes"), user(question)) for question in "abc")
    turns = one_after_another(*(exchange(request, answering("Yes")) for request in requests))
    assert episodes_and_turns(turns)[0] == [1, 2, 3]


class TestArmsAndCommands:
    ELSEWHERE = ({"channel": "text"}, {"upstream": "http://other"}, {"notes": {"command": "b"}})

    @staticmethod
    def two_turns(model="m", **second):
        call = weather("Paris", "call_abcdefgh")
        history = [TASK, assistant(None, call), result("Rain", "call_abcdefgh")]
        first = exchange(asking(TASK, model="m"), answering(None, call))
        return one_after_another(first, exchange(asking(*history, model=model), answering("Wet."), **second))

    @pytest.mark.parametrize("label", [None, "task"])
    @pytest.mark.parametrize("elsewhere", ELSEWHERE)
    def test_a_refusal_is_not_retried_elsewhere(self, elsewhere, label):
        answered = exchange(None, answering("Hi"), episode_label=label, **elsewhere)
        attempts = one_after_another(failing(400, episode_label=label), answered)
        same_episode = label and "notes" in elsewhere
        assert episodes_and_turns(attempts) == ([1, 1 if same_episode else 2], [1, 2])

    def test_an_sdk_s_retry_does_not_join_another_model_s_answer(self):
        answered = exchange(asking(model="a"), answering("Hi"), **sdk(0))
        attempts = one_after_another(answered, failing(500, asking(model="b"), **sdk(1)))
        assert episodes_and_turns(attempts) == ([1, 2], [1, 2])

    @pytest.mark.parametrize("elsewhere", ELSEWHERE)
    def test_an_episode_is_not_continued_elsewhere(self, elsewhere):
        assert episodes_and_turns(self.two_turns(**elsewhere))[0] == [1, 2]

    @pytest.mark.parametrize(
        "second",
        [
            {"connection": "restarted.1"},
            {"channel": "native"},
            {"model": "large"},
            {"model": "large", "upstream": "http://other"},
        ],
    )
    def test_a_restarted_proxy_or_a_second_model_continues_the_episode(self, second):
        assert links(self.two_turns(**second))[1] == ("call_id", True)

    @pytest.mark.parametrize(("model", "episodes"), [("a", [1, 1]), ("b", [1, 2])])
    @pytest.mark.parametrize("added", [[user("Go on.")], [assistant("A plan."), user("Go on.")]])
    def test_a_shared_opening_does_not_join_two_models(self, added, model, episodes):
        longer = exchange(asking(TASK, *added, model=model), answering("Hi"))
        refused = failing(400, asking(TASK, model="a"))
        assert episodes_and_turns(one_after_another(refused, longer))[0] == episodes

    def test_a_label_holds_a_second_model_but_not_the_task_begun_again_with_another(self):
        asked = [("a", TASK), ("small", user("Give this a title.")), ("b", TASK), ("b", user("And Rome?"))]
        turns = [
            exchange(asking(each, model=model), answering("Hi"), episode_label="t") for model, each in asked
        ]
        assert episodes_and_turns(one_after_another(*turns))[0] == [1, 1, 2, 2]
