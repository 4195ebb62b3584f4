"""A refused role or order is folded in the client's own API, with nothing lost and a stable start."""

import json
import random
from itertools import pairwise

import pytest

from tests.support.plans import parsed, repair
from tests.support.refusals import CHAT, MESSAGES, OLLAMA, PNG, RESPONSES, with_roles
from turntap.channels.repair.fold import Fold, fold_messages

PATHS = [CHAT, MESSAGES, RESPONSES, OLLAMA]
IMAGES = {
    CHAT: {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}},
    MESSAGES: {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
    RESPONSES: {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"},
}


def history(path, letters):
    """As `with_roles`, but each message has a text of its own."""
    body = with_roles(path, letters)
    for index, entry in enumerate(body.get("messages") or body["input"]):
        if entry.get("content") == "Hello.":
            entry["content"] = f"<text {index}>"
    return body


def roles(path, body):
    return "".join("c" if each.calls else each.role[0] for each in parsed(path, body).messages)


def system_first(path, body):
    return "System message must be at the beginning." if "s" in roles(path, body)[1:] else None


def no_developer(path, body):
    return "Unexpected message role." if '"developer"' in json.dumps(body) else None


def no_system(path, body):
    return "System role not supported" if "s" in roles(path, body) else None


def alternating(path, body):
    """Mistral's rule."""
    order = roles(path, body).removeprefix("s").replace("c", "").replace("t", "")
    if order != ("ua" * len(order))[: len(order)]:
        return "Conversation roles must alternate user and assistant roles except for tool calls and results."
    return None


def no_prefill(path, body):
    return "Assistant response prefill is incompatible." if roles(path, body).endswith("a") else None


def one_prefill(path, body):
    message = "Cannot have 2 or more assistant messages at the end of the list."
    return message if roles(path, body).endswith("aa") else None


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("server", "letters", "folded", "healthy"),
    [
        (system_first, "susc", "suct", "suuc"),
        (system_first, "sducs", "suctu", "su"),
        (system_first, "uasu", "uau", "uaa"),
        (no_developer, "du", "su", "su"),
        (no_developer, "uad", "uau", "uau"),
        (no_system, "suc", "uct", "uuc"),
        (alternating, "suucu", "suct", "sucau"),
        (alternating, "sau", "suau", "u"),
        (no_prefill, "ua", "uau", "uc"),
        (one_prefill, "uaa", "uaau", "ua"),
    ],
)
def test_one_extra_request_folds_what_is_refused(path, server, letters, folded, healthy):
    result = repair(path, history(path, letters), server)
    assert (result.path, roles(path, result.body), result.extra_requests) == (path, folded, 1)
    assert (result.planned.live_repairs, result.planned.needs_translator) == (["messages_folded"], False)
    assert repair(path, history(path, healthy), server, result.plan).planned.sent.body is None


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("fold", [Fold.SYSTEM_FIRST, Fold.ALTERNATE, Fold.NO_SYSTEM | Fold.ALTERNATE])
def test_no_text_is_lost_and_each_prompt_continues_the_one_before(path, fold):
    def prompt(letters):
        request = parsed(path, history(path, letters))
        body = fold_messages(request.api, request.body, fold) or request.body
        messages = parsed(path, body).messages
        assert sum(len(each.calls) for each in messages) == letters.count("c")
        assert Fold.ALTERNATE not in fold or "uu" not in roles(path, body)
        text = "".join(f"|{each.role}: {each.text}" for each in messages)
        places = [text.index(each.text) for each in request.messages if each.text.startswith("<")]
        assert places == sorted(places) and "|system" not in text[1:]
        return text

    rng = random.Random(1)
    for _ in range(40):
        turns = [rng.choice(["u", "su", "sdu", "ddusu"])]
        for _ in range(3):
            turns.append(turns[-1] + rng.choice(["c", "cs", "cu", "csu", "au", "asu", "auud"]))
        assert all(later.startswith(earlier) for earlier, later in pairwise(map(prompt, turns)))


@pytest.mark.parametrize("path", PATHS)
def test_an_image_after_a_result_stays_in_a_user_message(path):
    body = history(path, "ucs")
    last = (body.get("messages") or body["input"])[-1]
    last.update({"images": [PNG]} if path == OLLAMA else {"content": [IMAGES[path]]})
    result = repair(path, body, alternating)
    assert roles(path, result.body) == "uctau"
    assert parsed(path, result.body).messages[-1].images == parsed(path, body).messages[-1].images != ()


@pytest.mark.parametrize(("path", "field"), [(MESSAGES, "system"), (RESPONSES, "instructions")])
def test_opening_messages_join_the_system_prompt_s_own_field(path, field):
    body = history(path, "dsu") | {field: "Be brief."}
    first, second = parsed(path, repair(path, body, system_first).body).messages
    assert (first.path, first.text.split()) == ((field,), ["Be", "brief.", "<text", "0>", "<text", "1>"])
    assert second.text == "<text 2>"
    result = repair(path, body, no_system)
    assert (field in result.body, roles(path, result.body), result.extra_requests <= 2) == (False, "u", True)


@pytest.mark.parametrize("path", PATHS)
def test_a_system_message_between_a_call_and_its_result_goes_after_the_result(path):
    body = history(path, "ucs")
    entries = body.get("messages") or body["input"]
    entries[2:] = reversed(entries[2:])
    assert roles(path, repair(path, body, system_first).body) == "uctu"


@pytest.mark.parametrize("path", PATHS)
def test_a_template_without_the_tool_role_gets_results_as_text(path):
    def server(path, body):
        return "Only user and assistant roles are supported!" if set(roles(path, body)) - {"u", "a"} else None

    result = repair(path, history(path, "suc"), server)
    assert (roles(result.path, result.body), result.extra_requests <= 3) == ("uau", True)
    assert "sunny" in json.dumps(result.body) and result.planned.needs_translator


def test_a_continued_response_has_no_opening_to_fold_into():
    request = parsed(
        RESPONSES, history(RESPONSES, "du") | {"previous_response_id": "resp_1", "instructions": "A"}
    )
    folded = fold_messages(request.api, request.body, Fold.ALTERNATE)
    assert (folded["instructions"], roles(RESPONSES, folded)) == ("A", "su")
