"""The warning about what a rewritten request leaves out."""

from types import SimpleNamespace

import pytest

from tests.support.replies import exchange
from turntap.channels.rewriting import RewrittenRequest
from turntap.proxy.channel_rewrite import TurnRewriter


@pytest.mark.parametrize(("channel", "reason"), [("repair", "--repair"), ("text", "the text channel")])
def test_each_part_that_is_left_out_is_named_once(channel, reason):
    warnings = []
    rewriter = TurnRewriter(channel, warnings.append)
    for lost in (["top_k"], ["top_k"], ["top_k", "logprobs"]):
        turn = SimpleNamespace(headers=[], exchange=exchange(), rewrite=lambda body, path: None)
        rewriter.rewrite(turn, RewrittenRequest(body=b"{}", lost=lost))
        assert turn.exchange.notes["lost"] == lost
    start = f"turntap rewrites the request for {reason}, and sends it without:"
    assert warnings == [f"{start} top_k.", f"{start} logprobs."]
