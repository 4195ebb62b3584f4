"""The cut by tokens that a rendering does not show, and what fills the context."""

import json
from dataclasses import replace

import pytest

from turntap.classify.prompt.rendered import RenderedPrompt
from turntap.classify.prompt.review import review_prompt
from turntap.wire.apis import read_request
from turntap.wire.types import Api


def reviewed(words, counted, **facts):
    text = "word " * words
    request = read_request(Api.CHAT, json.dumps({"messages": [{"role": "user", "content": text}]}).encode())
    return review_prompt(request, RenderedPrompt(text=f"<|user|>{text}<|assistant|>", **facts), counted)


CUTS = {"cuts_to_fit": True, "context_size": 512}


@pytest.mark.parametrize(
    ("words", "counted", "facts", "is_whole"),
    [
        (50, None, CUTS, True),  # even a token for each byte fits
        (300, 305, CUTS, True),
        (250, 256, CUTS, True),  # half of the context, by chance
        (300, None, CUTS, None),
        (300, 120, CUTS, None),  # the server has changed since
        (300, 305, {"cuts_to_fit": True}, None),
        (500, 512, CUTS, False),
        (480, 258, CUTS, False),  # as newer releases cut
        (900, None, CUTS, False),
        (900, 506, {"tokens": 902, "context_size": 512}, False),
        (300, 200, {"tokens": 302, "context_size": 512}, None),
        (300, 302, {"tokens": 302, "context_size": 512}, True),
    ],
)
def test_a_prompt_is_whole_only_where_the_counts_show_it(words, counted, facts, is_whole):
    review = reviewed(words, counted, **facts)
    assert review.is_whole is is_whole
    assert [(part.what, part.where) for part in review.lost] == [("tokens", "messages")] * (is_whole is False)


def test_a_prompt_that_is_refused_for_its_length_loses_nothing_and_is_not_whole():
    review = reviewed(900, None, tokens=902, context_size=512)
    assert (review.lost, review.is_whole) == ([], False)


def test_a_kept_earlier_message_shows_that_the_prompt_fits():
    texts = ["first " * 150, "second " * 150]
    body = {"messages": [{"role": "user", "content": text} for text in texts]}
    request = read_request(Api.CHAT, json.dumps(body).encode())
    cuts = [
        review_prompt(request, RenderedPrompt(text=text, **CUTS), None).cut
        for text in ("".join(texts), texts[1])
    ]
    assert [cut.happened for cut in cuts] == [False, None]


def test_shares_add_up_to_the_server_s_count():
    estimated = reviewed(300, 305, **CUTS)
    assert sum(share.tokens for share in estimated.shares) == 305
    exact = replace(estimated, counts=dict.fromkeys(estimated.texts, 300))
    assert [(share.section, share.tokens) for share in exact.shares] == [("history", 300), ("template", 5)]
