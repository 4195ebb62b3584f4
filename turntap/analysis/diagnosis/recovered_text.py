"""Explains the text that a server's parser swallowed, once `--verify` has got it back."""

from collections.abc import Sequence
from dataclasses import dataclass

from turntap.classify.catalogue import CATALOGUE, CallError, Cause
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.turn.validation import schemas_by_name
from turntap.classify.verdict import Outcome
from turntap.stacks.definition import FixStep
from turntap.stacks.fixes import FixContext, fix_text, server_fixes
from turntap.stacks.parser_choice import parser_choice
from turntap.text import one_line
from turntap.wire.dialects.reader import read_text_calls
from turntap.wire.dialects.table import TITLES
from turntap.wire.types import Json, Tool


@dataclass(frozen=True, kw_only=True)
class RecoveredText:
    """What the model really wrote in a turn that came back empty, and the fix that this points to."""

    turn: str  # its id
    text: str
    dialect: str | None
    parser: str | None  # the one that reads the dialect on this stack
    explanation: str  # a sentence on what the text is
    steps: Sequence[FixStep]

    def record(self) -> Json:
        return {
            "turn": self.turn,
            "text": self.text,
            "dialect": self.dialect,
            "parser": self.parser,
            "reading": self.explanation,
            "fix": fix_text(self.steps),
        }


def explain_recovered_text(turn: ClassifiedTurn, tools: Sequence[Tool], text: str) -> RecoveredText:
    schemas = schemas_by_name(tools)
    found = read_text_calls(text, schemas)
    unoffered = next((call.name for call in found.calls if call.name not in schemas), None)
    cause: str = Cause.PARSER_MISMATCH
    if found.broken:
        cause = Outcome.MALFORMED_CALL
        reading = f"The model wrote a broken call, which the parser hid: {one_line(found.broken)}."
    elif unoffered is not None:
        cause = CallError.HALLUCINATED_TOOL
        reading = f"The model called {one_line(unoffered)}, which was not offered, and the parser hid that."
    elif found.calls and found.dialect:
        reading = f"That is a readable call, written as {TITLES[found.dialect]}."
    else:
        reading = "That is an ordinary answer, which the parser may have taken for a call."
    context = FixContext(
        cause=cause,
        blame=CATALOGUE[cause].blame,
        stack=turn.stack,
        model=turn.model,
        upstream=turn.upstream,
        dialect=found.dialect,
    )
    parsers = parser_choice(turn.stack)
    return RecoveredText(
        turn=turn.id,
        text=text,
        dialect=found.dialect,
        parser=parsers.parser_name(found.dialect) if parsers and found.dialect else None,
        explanation=reading,
        steps=server_fixes(context),
    )
