"""The errand of a replay: one recorded turn, sent again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import orjson

from turntap.replay.plan import ApiChoice, Arm
from turntap.replay.sender import Sender
from turntap.wire.apis import read_request
from turntap.wire.exchange import Exchange
from turntap.wire.tools import read_tools
from turntap.wire.types import Api, Request


@dataclass(kw_only=True)
class Resend:
    exchange: Exchange  # the client's side, which sending fills in
    request: Request
    resolved: bool  # the request holds more than the exchange's body does
    model: str  # these three say who answered it when it was recorded
    upstream: str
    stack: str
    api: ApiChoice

    async def run(self, sender: Sender, arm: Arm) -> None:
        if arm.model is None and self.model != self.request.model:  # it was itself sent under another name
            arm = replace(arm, model=self.model)
        declared = self.exchange.declared_tools
        tools = read_tools(orjson.loads(declared)) if declared else ()
        to_chat = await self._needs_chat(sender, arm)
        await sender.send(arm, self.exchange, self.request, to_chat=to_chat, tools=tools)

    def after(self, kept: Sequence[Exchange]) -> "Resend | None":
        return None if kept else self

    def __getstate__(self) -> dict[str, Any]:
        """It travels as bytes where those say it all: they are far quicker to pack than their reading."""
        return vars(self) if self.resolved else vars(self) | {"request": self.request.api}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if not self.resolved:
            self.request = read_request(state["request"], self.exchange.request_body)

    async def _needs_chat(self, sender: Sender, arm: Arm) -> bool:
        """Chat completions is the one API that every stack has."""
        if self.resolved or self.api != "auto":
            return self.resolved or self.api == "chat"
        if self.request.api is Api.CHAT or self.upstream == arm.upstream.name:
            return False
        stack = await sender.targets[arm.upstream].stack(arm.model or self.model)
        return stack.name == "unknown" or stack.name != self.stack
