"""`turntap export --redact` and `--strip-text`: private text is gone, and the verdicts stay."""

import gzip
import json
import re
from pathlib import Path

import pytest

from tests.support import corpus, episodes
from tests.support.recordings import record
from tests.support.replies import answering, asking, chunk, encoded, exchange, named_sse, sse, tool_call, user
from tests.support.servers import stored
from turntap.classify.turn.classifier import classify_exchange
from turntap.stacks.registry import STACK_RULES

SECRET = "zoë@corp.example"
PATTERN = r"\w+@corp\.example"
ARGUMENTS = json.dumps({"city": f"to\n{SECRET}", "days": 4})
BOTH_MODES = pytest.mark.parametrize(
    "flags", [["--redact", PATTERN], ["--strip-text"]], ids=["pattern", "strip"]
)


def classify(exchange):
    return classify_exchange(exchange, STACK_RULES)


def event_per_letter(event, text=f"Ask {SECRET} now"):
    return [event(letter) for letter in text]


def arguments_chunk(text, index=0, **heading):
    return chunk(tool_calls=[{"index": index, "function": {"arguments": text, **heading}}])


def block_delta(**delta):
    return {"type": "content_block_delta", "index": 0, "delta": delta}


def exchanges_with_secret():
    """Return exchanges by name, each with the secret in another place or encoding."""
    question = asking(user(f"Write to {SECRET}"))
    zipped = {"response_headers": [("Content-Encoding", "gzip")]}
    opening = {
        "type": "content_block_start",
        "index": 0,
        "content_block": {"type": "tool_use", "name": "get_weather"},
    }
    called = {"type": "tool_use", "name": "get_weather", "input": {"city": SECRET, "id": SECRET, SECRET: 1}}
    interleaved = [
        each
        for pair in zip(
            *[event_per_letter(lambda t, at=at: arguments_chunk(t, at), ARGUMENTS) for at in (0, 1)],
            strict=True,
        )
        for each in pair
    ]
    return {
        "text": exchange(question, sse(*event_per_letter(lambda t: chunk(content=t)), chunk("stop"))),
        "reasoning": exchange(
            question, sse(*event_per_letter(lambda t: chunk(reasoning=t)), chunk("stop", content="Hi"))
        ),
        "parallel calls": exchange(
            None,
            sse(
                *(arguments_chunk("", at, name="get_weather") for at in (0, 1)),
                *interleaved,
                chunk("tool_calls"),
            ),
        ),
        "one index": exchange(
            None, sse(*[arguments_chunk(ARGUMENTS, name="get_weather")] * 2, chunk("tool_calls"))
        ),
        "cut": exchange(
            None,
            sse(*event_per_letter(lambda t: chunk(content=t)), done=False) + f'data: {{"{SECRET}'.encode(),
        ),
        "broken call": exchange(None, answering(None, tool_call(f"{{'city': '{SECRET}'"))),
        "text call": exchange(
            None, answering(f'<tool_call>\n{{"name": "get_weather", "arguments": {ARGUMENTS}}}\n</tool_call>')
        ),
        "gzip": exchange(question, gzip.compress(encoded(answering(SECRET))), **zipped),
        "error": exchange(question, {"error": {"message": f"{SECRET} does not support tools"}}, status=400),
        "page": exchange(question, f"<p>{SECRET}</p>".encode(), status=502),
        "sent": exchange(question, answering("Hi"), sent_body=encoded(question), channel="native"),
        "key": exchange(
            None, answering("Hi"), notes={"case": {"expected": [[{"arguments": {"city": [SECRET]}}]]}}
        ),
        "logprobs": exchange(
            None, answering("Hi", logprobs={"content": [{"token": "zo"}, {"token": "corp"}]})
        ),
        "ollama": exchange(
            question,
            b"\n".join(
                map(
                    encoded,
                    [*event_per_letter(lambda t: {"message": {"content": t}, "done": False}), {"done": True}],
                )
            ),
            path="/api/chat",
        ),
        "messages": exchange(
            asking(user("Hi"), {"role": "assistant", "content": [called]}, user("Again")),
            named_sse(
                opening,
                *event_per_letter(lambda t: block_delta(partial_json=t), ARGUMENTS),
                {"type": "message_stop"},
            ),
            path="/v1/messages",
        ),
        "responses": exchange(
            {"model": "m", "instructions": SECRET, "input": SECRET},
            named_sse(
                *event_per_letter(lambda t: {"type": "response.output_text.delta", "delta": t}),
                {"type": "response.completed"},
            ),
            path="/v1/responses",
        ),
    }


def export_and_import(cli, *flags):
    """Return what the export printed, and the exchanges that importing it stores."""
    exported = cli("export", "--output", "out.jsonl", *flags)
    assert exported.status == 0
    assert "was redacted" in cli("import", "out.jsonl", "--db", "shared.db").err
    return exported.err, stored(Path("shared.db"))


@BOTH_MODES
@pytest.mark.parametrize("place", exchanges_with_secret())
def test_text_is_hidden_and_the_verdict_stays(cli, db, flags, place):
    record(db, original := exchanges_with_secret()[place])
    printed, (after,) = export_and_import(cli, *flags)
    classified = classify(after)
    assert not re.search("zo|corp", f"{after} {classified.request} {classified.reply}")
    assert "No verdict changes" in printed and "Left out" not in printed
    assert len(classified.verdict.calls) == len(classify(original).verdict.calls)


def test_a_pattern_hides_only_what_it_matches(cli, db):
    record(db, exchanges_with_secret()["parallel calls"], exchanges_with_secret()["text"])
    _, (calls, text) = export_and_import(cli, "--redact", PATTERN, "--redact", "^4$")
    assert classify(calls).reply.calls[1].arguments == {"city": "to\n[redacted 1]", "days": 1}
    assert classify(text).reply.text == "Ask [redacted 1] now"


def test_pieces_that_join_in_an_unknown_way_are_left_out(cli, db):
    counting_up = [arguments_chunk(letter, at + 1) for at, letter in enumerate(ARGUMENTS)]
    record(
        db, exchange(None, sse(arguments_chunk("", name="get_weather"), *counting_up, chunk("tool_calls")))
    )
    printed, (after,) = export_and_import(cli, "--redact", PATTERN)
    assert after.response_body == b""
    assert "Left out of 1 exchange" in printed and "native_call to server_error (1)" in printed


def test_stripped_episodes_still_link(cli, turns, db):
    record(db, *episodes.episode("r", 3, seed=1), *episodes.episode("r", 2, seed=2))
    export_and_import(cli, "--strip-text")
    assert [turn["episode"] for turn in turns("--db", "shared.db")] == [turn["episode"] for turn in turns()]


def test_stripping_the_corpus_leaves_no_prompt_and_most_outcomes(cli, db):
    record(db, *map(corpus.exchange_of, corpus.CASES))
    _, after = export_and_import(cli, "--strip-text")
    assert "Paris" in repr(stored(db)) and not [each for each in after if b"Paris" in each.response_body]
    pairs = [
        (classify(one), classify(other))
        for one, other in zip(stored(db), after, strict=True)
        if classify(one)
    ]
    assert sum(one.verdict.outcome != other.verdict.outcome for one, other in pairs) < len(pairs) / 50


def test_a_pattern_that_is_invalid_or_matches_nothing_is_reported(cli, db):
    record(db, exchange())
    assert "not a regular expression" in cli("export", "--redact", "(").err
    assert "No pattern matched" in cli("export", "--redact", "zebra").err


def test_a_pattern_that_matches_nothing_beside_others_is_reported_by_position(cli, db):
    record(db, exchange())
    said = cli("export", "--redact", "Paris", "--redact", "zebra").err
    assert "Pattern 2 of --redact matched nothing." in said
    assert "Pattern 1" not in said and "zebra" not in said
    said = cli("export", "--strip-text", "--redact", "zebra").err
    assert "No pattern matched anything in what stripping leaves." in said
    assert "attern" not in cli("export", "--strip-text").err
