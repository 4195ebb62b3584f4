"""Sends recorded turns again: whole runs of them for `turntap replay`, or one to recover swallowed text."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import orjson

from turntap.channels.draft import RewriteOptions
from turntap.channels.registry import NativeChannel
from turntap.channels.rewriting import rewrite_request
from turntap.classify.stack_info import UNKNOWN_STACK
from turntap.errors import InputError
from turntap.replay.engines import Job
from turntap.replay.plan import ApiChoice, Arm, ReplayPlan
from turntap.replay.recorded_request import RecordedRequest, load_recorded_request
from turntap.replay.resumable_run import ResumableRun
from turntap.replay.sender import Sender, TargetServer
from turntap.stacks.registry import STACKS
from turntap.stacks.versions import is_before
from turntap.store.credentials import REDACTED
from turntap.store.scope import Scope
from turntap.store.store import Store
from turntap.text import one_line
from turntap.wire import json_values
from turntap.wire.apis import APIS, PATHS, read_request
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import UnreadableError, as_object, as_objects, as_text, parse_json
from turntap.wire.tools import read_tools
from turntap.wire.types import Api, Json, Request

_log = logging.getLogger(__name__)


class _SourceTurn(NamedTuple):
    """A turn to send again, and the model and stack that answered it when it was recorded."""

    id: str
    episode: str
    model: str
    stack: str


@dataclass
class ReplayTask:
    """Sends one recorded turn again."""

    source: _SourceTurn
    source_upstream: str
    exchange: Exchange  # the client's side, which sending fills in
    request: Request
    resolved: bool  # the request holds earlier messages that the exchange's body lacks
    api: ApiChoice

    async def run(self, sender: Sender, arm: Arm) -> None:
        _log.debug("Resending turn %s on %s", self.source.id, self.exchange.arm)
        if arm.model is None and self.source.model != self.request.model:  # it was sent under another name
            arm = replace(arm, model=self.source.model)
        declared = self.exchange.declared_tools
        tools = read_tools(parse_json(declared)) if declared else ()
        to_chat = await self._needs_chat(sender, arm)
        await sender.send(arm, self.exchange, self.request, to_chat=to_chat, tools=tools)

    def remainder(self, stored: Sequence[Exchange]) -> "ReplayTask | None":
        return None if stored else self

    def __getstate__(self) -> dict[str, Any]:
        """Leave out a request that the body says in full: bytes are far quicker to pickle."""
        return vars(self) if self.resolved else vars(self) | {"request": self.request.api}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if not self.resolved:
            self.request = read_request(state["request"], self.exchange.request_body)

    async def _needs_chat(self, sender: Sender, arm: Arm) -> bool:
        """Say whether to translate to chat completions, the one API that every stack has."""
        if self.resolved or self.api != "auto":
            return self.resolved or self.api == "chat"
        if self.request.api is Api.CHAT or self.source_upstream == arm.upstream.name:
            return False
        stack = await sender.targets[arm.upstream].stack(arm.model or self.source.model)
        return stack.name == UNKNOWN_STACK or stack.name != self.source.stack


class ReplayRun(ResumableRun):
    """The run of a replay. Enter it with `with`, which chooses its turns."""

    def __init__(self, store: Store, plan: ReplayPlan, name: str | None) -> None:
        if name == plan.source.run:
            raise InputError("A replay cannot go into the run that it replays. Give --as another name.")
        super().__init__(store, plan, plan.record(), name)
        self.plan = plan

    def __enter__(self) -> Self:
        """List the turns in a file, so that neither memory nor a read lock is held for the whole run."""
        self._turn_file = tempfile.TemporaryFile()
        self.turn_count = 0
        selections = [self.plan.source]
        if self.plan.episodes:
            scope = Scope.parse(None, None, self.plan.episodes, False).without_side_calls()
            selections = self._store.narrow(selections, scope)
        for turn in self.plan.choose_turns(self._store.turns(selections)):
            source = _SourceTurn(turn.id, turn.episode, turn.model, turn.stack.name)
            self._turn_file.write(orjson.dumps(source._asdict()) + b"\n")
            self.turn_count += 1
            self._recorded_models[turn.model] = None
        if not self.turn_count:
            self._turn_file.close()
            run = one_line(str(self.plan.source))
            raise InputError(f"No turn of {run} is chosen. `turntap turns` lists them.")
        return self

    def __exit__(self, *_: object) -> None:
        self._turn_file.close()

    def _list_jobs(self, arm: Arm) -> Iterator[Job]:
        self._turn_file.seek(0)
        for line in self._turn_file:
            turn = _SourceTurn(**orjson.loads(line))
            arm_name = arm.name(turn.model)
            done = self._store.repeats_done(turn.id, self.name, arm_name) if self.resumed else set()
            for repeat in range(1, self.plan.repeat + 1):
                if repeat not in done:
                    yield Job(arm_name, turn.episode, partial(self._load_task, arm, turn, repeat))

    def _load_task(self, arm: Arm, turn: _SourceTurn, repeat: int) -> ReplayTask:
        loaded = load_recorded_request(self._store, turn.id)
        recorded = loaded.exchange
        keeps_path = recorded.upstream == arm.upstream.name and REDACTED not in recorded.path
        exchange = Exchange(
            run=self.name,
            arm=arm.name(turn.model),
            episode_label=turn.episode,
            source_turn=turn.id,
            repeat=repeat,
            path=recorded.path if keeps_path else PATHS[loaded.request.api],
            request_body=loaded.body,
            declared_tools=recorded.declared_tools,
        )
        return ReplayTask(turn, recorded.upstream, exchange, loaded.request, loaded.resolved, self.plan.api)


async def recover_text(target: TargetServer, source: RecordedRequest, model: str, exchange: Exchange) -> str:
    """Return the text that a server's parser swallowed, by asking again, as `exchange`, for the tokens themselves.

    Return "" if the server does not give its tokens out. A ChannelError means that nothing was sent.
    """
    server = await target.stack(model)
    stack = STACKS.get(server.name)
    fields, spec = stack.token_ids if stack else None, APIS[source.request.api]
    # Ollama's own route stays, for its options. SGLang refuses token ids in a stream.
    api = spec.api if spec.ollama_native and not spec.bare_prompt and not fields else Api.CHAT
    options = RewriteOptions(model, stream=False, to_chat=api is Api.CHAT)
    body = rewrite_request(source.request, NativeChannel(), options).body or source.body
    lacks_ids = is_before(server.version, fields.since) if fields else True  # None: ask in both ways
    ask_for_tokens = {}
    if not lacks_ids:
        ask_for_tokens["return_token_ids"] = True
    if lacks_ids is not False:
        ask_for_tokens["logprobs"] = True
    exchange.channel, exchange.sent_path = NativeChannel.name, PATHS[api]
    exchange.sent_body = orjson.dumps(parse_json(body) | ask_for_tokens)
    await target.send(exchange, model)
    choice = _read_first_choice(exchange)
    if not (fields and choice.get(fields.ids)):
        return _join_logprobs(choice.get("logprobs"))
    detokenize = {"model": model, "tokens": choice[fields.ids], "skip_special_tokens": False}
    ask = target.metadata_client()
    return as_text((await ask("/detokenize", detokenize)).get(fields.text))


def _join_logprobs(logprobs: Any) -> str:
    """Return the text of the tokens. Their bytes come first, since one character may span several tokens."""
    text = bytearray()
    for token in as_objects(as_object(logprobs).get("content", logprobs)):
        values = token.get("bytes")
        has_bytes = type(values) is list and values and all(type(v) is int and 0 <= v < 256 for v in values)
        text += bytes(token["bytes"]) if has_bytes else as_text(token.get("token")).encode()
    return text.decode(errors="replace")


def _read_first_choice(exchange: Exchange) -> Json:
    try:
        body = decompress(exchange.response_body, exchange.response_headers)
        reply = as_object(json_values.make_writable(parse_json(body)))
    except UnreadableError:
        return {}
    return next(iter(as_objects(reply.get("choices"))), reply)  # Ollama's own API has no choices
