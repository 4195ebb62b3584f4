"""Explains the text that a server's parser swallowed, once `diagnose --verify` has recovered it."""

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


@dataclass(frozen=True)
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
    unoffered = next((one_line(call.name) for call in found.calls if call.name not in schemas), None)
    cause: str = Cause.PARSER_MISMATCH
    if found.broken:
        cause = Outcome.MALFORMED_CALL
        explanation = f"The model wrote a broken call, which the parser hid: {one_line(found.broken)}."
    elif unoffered is not None:
        cause = CallError.HALLUCINATED_TOOL
        explanation = f"The model called {unoffered}, which was not offered, and the parser hid that."
    elif found.calls and found.dialect:
        explanation = f"That is a readable call, written as {TITLES[found.dialect]}."
    else:
        explanation = "That is an ordinary answer, which the parser may have taken for a call."
    blame, stack, dialect = CATALOGUE[cause].blame, turn.stack, found.dialect
    context = FixContext(
        cause=cause, blame=blame, stack=stack, model=turn.model, upstream=turn.upstream, dialect=dialect
    )
    parsers = parser_choice(stack, turn.model)
    parser = parsers.parser_name(dialect) if parsers and dialect else None
    return RecoveredText(turn.id, text, dialect, parser, explanation, server_fixes(context))
