"""Finds a reply that one of the request's stop sequences ended within its reasoning, before any answer."""

import re

from turntap.classify.reasons.stop_sequences import StopReason
from turntap.classify.turn.answer import Answer
from turntap.classify.verdict import Explanation
from turntap.text import one_line
from turntap.wire.dialects.markers import CLOSER, THINK_CLOSE
from turntap.wire.types import Api

_STOP_FIELDS = {
    Api.MESSAGES: "stop_sequences",
    Api.OLLAMA_CHAT: "options.stop",
    Api.OLLAMA_GENERATE: "options.stop",
}
_ENDS_BY_ITSELF = re.compile(rf"""(?:[.!?。！？][)"'`*]*+|{CLOSER})\Z""")
_THINK_CLOSE = re.compile(THINK_CLOSE)
_ENDING = 60  # characters quoted


def explain_stop_in_reasoning(answer: Answer) -> Explanation | None:
    if not (answer.call_in_thinking or answer.only_reasoning) or not (stops := answer.cutting_stops):
        return None
    reply = answer.reply
    ending = (reply.text.strip() or reply.reasoning).rstrip()[-_ENDING:]
    is_named = reply.stop_sequence in stops
    if _THINK_CLOSE.search(ending) or (_ENDS_BY_ITSELF.search(ending) and not (is_named or answer.cut)):
        return None
    closing_tags = [stop for stop in stops if answer.call_in_thinking and stop.lstrip().startswith("</")]
    listed, is_guess = one_line(" or ".join(map(repr, closing_tags or stops))), not (is_named or closing_tags)
    evidence = (
        f'The reasoning breaks off at "{one_line(ending)}", and no answer follows. '
        f"The request's stop sequence {listed} {'may have ended' if is_guess else 'ended'} it."
    )
    where = _STOP_FIELDS.get(answer.sent.api, "stop")
    return Explanation(StopReason.STOP_SEQUENCE_IN_REASONING, evidence, where, guess=is_guess)
