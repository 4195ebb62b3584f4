"""Asks for prompts on behalf of `diagnose --verify`: those of failing turns first, and those of its trials after."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from turntap.analysis.diagnosis.build import Diagnosis
from turntap.analysis.diagnosis.verification import CheckedPrompt
from turntap.analysis.stored_exchange import read_exchange
from turntap.channels.registry import get_channel
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.turn.prompt_size import measure_prompt
from turntap.classify.verdict import REPLIED
from turntap.errors import TurntapError
from turntap.index.indexer import IndexedStore
from turntap.replay.plan import Arm
from turntap.stacks.registry import STACKS
from turntap.stacks.upstream import Upstream
from turntap.workflows.prompt import ask_for_prompt

_MAX_PROMPTS = 3
_WHOLE_SHARE = 0.75  # of a prompt's estimated tokens: a lower count may mean that a part is missing


async def check_failing_prompts(
    store: IndexedStore, diagnoses: Sequence[Diagnosis], destination: Callable[[str], Arm], deadline: float
) -> list[CheckedPrompt]:
    """Ask for the prompts of a few examples, of as many diagnoses as can be. The answers may change their verdicts.

    `destination` says where to send, given a recorded upstream. Only that server can speak for a turn.
    """
    ranked = [(rank, turn_id) for each in diagnoses for rank, turn_id in enumerate(each.examples)]
    turn_ids = dict.fromkeys(turn_id for _, turn_id in sorted(ranked, key=lambda pair: pair[0]))
    checked: list[CheckedPrompt] = []
    silent: set[str] = set()
    for turn in map(store.turn, turn_ids):
        if len(checked) == _MAX_PROMPTS:
            break
        if turn.outcome not in REPLIED or turn.stack.name not in STACKS or turn.upstream in silent:
            continue
        try:
            upstream = destination(turn.upstream).upstream
            if upstream.name == turn.upstream:
                asked = await ask_for_prompt(store, turn, upstream, turn.model, deadline)
                checked.append(CheckedPrompt(turn.id, asked.answer))
        except TurntapError as error:
            silent.add(turn.upstream)
            checked.append(CheckedPrompt(turn.id, None, str(error)))
    return checked


async def check_trial_prompts(
    store: IndexedStore, answers: Iterable[ClassifiedTurn], upstream: Upstream, deadline: float
) -> None:
    """Have the verdict say so wherever one channel's answers came from a cut prompt. A good call may hide that.

    It asks for the longest request first, and stops at one that fits.
    """
    sized = [
        (len(store.deciding_exchange(turn.id).upstream_body), turn) for turn in filter(_cuts_to_fit, answers)
    ]
    for size, turn in sorted(sized, key=lambda pair: -pair[0]):
        if _surely_fits(turn, size):
            return
        try:
            answer = (await ask_for_prompt(store, turn, upstream, turn.model, deadline)).answer
        except TurntapError as error:
            store.warn(f"The trial's prompts were not checked for a cut. {error}")
            return
        if not answer.is_cut:
            return


async def check_tools_arrived(
    store: IndexedStore, answers: Sequence[ClassifiedTurn], upstream: Upstream, deadline: float
) -> None:
    """Ask for one of a channel's prompts, unless a token count shows that the tools are in it.

    Valid calls do not show that: a grammar forces them, and a model copies them from the history.
    """
    rewritten = (turn for turn in answers if get_channel(turn.effective_channel).changes_requests)
    turn = next((turn for turn in rewritten if turn.stack.name in STACKS), None)
    parsed = read_exchange(store, turn) if turn else None
    if turn is None or parsed is None:
        return
    if (turn.prompt_tokens or 0) < _WHOLE_SHARE * measure_prompt(parsed.upstream_request).total:
        with suppress(TurntapError):  # a server that shows no prompt leaves it to the counts and the replies
            await ask_for_prompt(store, turn, upstream, turn.model, deadline)


def _surely_fits(turn: ClassifiedTurn, request_bytes: int) -> bool:
    """Return whether the context had room for any part that was left out, even at a token for each byte."""
    tokens, context = turn.prompt_tokens, turn.stack.context_size
    return bool(tokens and context and tokens + request_bytes < context)


def _cuts_to_fit(turn: ClassifiedTurn) -> bool:
    stack = STACKS.get(turn.stack.name)
    return bool(stack and stack.rendering and stack.rendering.loaded_context)
