"""Folds a conversation into the roles and the order that a strict chat template takes, in the request's own API.

No text or image is lost, and calls and results stay native. A message is folded where it stands, into a neighbour,
so the start of the prompt is the same from turn to turn and the server's cache still holds.
"""

from collections.abc import Iterator
from enum import Flag, auto
from itertools import groupby, takewhile

from turntap.wire.apis.written_messages import MessageFormat, WrittenMessage, message_format
from turntap.wire.types import Api, Json

_PROMPT_TO_GO_ON = "Continue."  # where a template needs a user message, and the history has none
_ACKNOWLEDGEMENT = "Noted."  # likewise for the assistant


class Fold(Flag):
    """What a template demands."""

    NONE = 0
    SYSTEM_FIRST = auto()  # at most one system message, at the start, and no developer role
    NO_SYSTEM = auto()
    ALTERNATE = auto()  # the user begins, and then user and assistant take turns
    NO_PREFILL = auto()  # the last message is not the assistant's
    ONE_PREFILL = auto()  # the last two are not both


def fold_messages(api: Api, body: Json, fold: Fold) -> Json | None:
    """Return the body with its messages folded, or None if they meet these demands as they are."""
    form = message_format(api)
    entries = original = form.read(body)
    # A request that continues a stored response is not the start of its conversation.
    is_start = not body.get("previous_response_id")
    if fold & (Fold.SYSTEM_FIRST | Fold.NO_SYSTEM | Fold.ALTERNATE):
        entries = _fold_system(entries, form, keeps_prompt=Fold.NO_SYSTEM not in fold, is_start=is_start)
    if Fold.ALTERNATE in fold:
        entries = _alternate(entries, form, is_start)
    ending = takewhile(lambda entry: entry.role == "assistant", reversed(entries))
    prefills = sum("role" in item for entry in ending for item in entry.items)
    if (prefills and Fold.NO_PREFILL in fold) or (prefills > 1 and Fold.ONE_PREFILL in fold):
        entries = [*entries, form.new("user", _PROMPT_TO_GO_ON)]
    return None if entries == original else form.write(body, entries)


def _fold_system(
    entries: list[WrittenMessage], form: MessageFormat, *, keeps_prompt: bool, is_start: bool
) -> list[WrittenMessage]:
    """Join the opening system messages into one, and make each other one part of a user message."""

    def is_prompt(entry: WrittenMessage) -> bool:
        return entry.role == "system" and form.is_text(entry) and (is_start or entry.is_top_level)

    prompt = list(takewhile(is_prompt, entries)) if keeps_prompt else []
    folded = [form.join(prompt, "system")] if prompt else []
    rest = _results_first(entries[len(prompt) :])
    for is_from_user, group in groupby(rest, lambda entry: entry.role in ("user", "system")):
        run = list(group)
        has_system = is_from_user and any(entry.role == "system" for entry in run)
        folded += [form.join(run, "user")] if has_system else run
    return folded


def _results_first(entries: list[WrittenMessage]) -> Iterator[WrittenMessage]:
    """Move a system message that stands between a call and its result to after the results."""
    waiting: list[WrittenMessage] = []
    for entry in entries:
        if entry.role == "system":
            waiting.append(entry)
            continue
        if entry.role != "tool":
            yield from waiting
            waiting = []
        yield entry
    yield from waiting


def _alternate(entries: list[WrittenMessage], form: MessageFormat, is_start: bool) -> list[WrittenMessage]:
    """Join neighbours of one role. A user's text after a result goes into that result."""
    folded: list[WrittenMessage] = []
    for role, group in groupby(entries, lambda entry: entry.role):
        run, before = list(group), folded[-1].role if folded else "system"
        if before == "system" and role not in ("system", "user") and is_start:
            folded.append(form.new("user", _PROMPT_TO_GO_ON))
        if role in ("user", "assistant"):
            run = [form.join(run, role)]
        if (before, role) == ("tool", "user"):
            if extended := form.add_to_result(folded[-1], run[0]):
                folded[-1] = extended
                continue
            folded.append(form.new("assistant", _ACKNOWLEDGEMENT))
        folded += run
    if folded and folded[-1].role == "system" and is_start:
        folded.append(form.new("user", _PROMPT_TO_GO_ON))
    return folded
