"""The soak's clients, and the ledger of every request that they sent."""

import json
import random
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import count
from typing import Any

from benchmarks.traffic import source_of
from tests.support.histories import PATHS, SCHEMA, Call, Result, Said, write_entries, write_tool
from tests.support.replies import encoded, user
from tests.support.sockets import Peer, connect, request
from turntap.wire.types import Api

NUMBER_HEADER = "x-soak-request"
MODEL_WITHOUT_TOOLS = "no-tools"
APIS = {"chat": Api.CHAT, "messages": Api.MESSAGES, "responses": Api.RESPONSES, "ollama": Api.OLLAMA_CHAT}

_CLIENTS = 8
_PAUSE = 0.6  # a client's mean, between two turns
_MARATHON_PAUSE = 20.0
_HANG_UPS, _TEXT_CALLS = 0.03, 0.1  # shares of the requests
_SYSTEM = {"role": "system", "content": source_of(random.Random(0), 3000)}


@dataclass
class SentRequest:
    """A request, with what the upstream is to answer and what it did."""

    number: int
    api: str
    streamed: bool
    digest: bytes
    said: Said
    call_in_text: bool
    hangs_up: bool
    is_marathon: bool  # of the one episode that goes on throughout
    arrived: threading.Event = field(default_factory=threading.Event)
    replies: list[bytes] = field(default_factory=list)  # more than one if turntap sent it again


class Load:
    """Clients that play episodes until `stop`. Each waits between turns, which bounds the load."""

    def __init__(self) -> None:
        self.ledger: dict[int, SentRequest] = {}
        self.results: Counter[str] = Counter()
        self.errors: list[str] = []
        self._numbers = count(1)
        self._stopping = threading.Event()
        self._lock = threading.Lock()
        self._threads: list[threading.Thread] = []

    def start(self, port: int) -> None:
        self._port = port
        for client in range(_CLIENTS + 1):
            self._threads.append(threading.Thread(target=self._play, args=(client,), daemon=True))
            self._threads[-1].start()

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join(60)

    def _play(self, client: int) -> None:
        noise = random.Random(client)
        try:
            while not self._stopping.is_set():
                self._play_episode(noise, is_marathon=client == _CLIENTS)
        except Exception as error:
            self.errors.append(f"Client {client} stopped: {error!r}")

    def _play_episode(self, noise: random.Random, *, is_marathon: bool) -> None:
        api = noise.choice(list(APIS))
        model = MODEL_WITHOUT_TOOLS if api == "chat" and noise.random() < 0.4 else "m"
        length = 1000 if is_marathon else noise.choices((1, 3, 8, 60), (40, 35, 22, 3))[0]
        history = [_SYSTEM] if api != "messages" else []
        history.append(user(f"Task {noise.getrandbits(64):x}: {source_of(noise, 200)}"))
        body: dict[str, Any] = {"model": model, "tools": [write_tool(api, "read", SCHEMA)]}
        body |= {"input": history, "store": False} if api == "responses" else {"messages": history}
        body |= {"system": _SYSTEM["content"], "max_tokens": 999} if api == "messages" else {}
        peer = None
        try:
            for step in range(1, length + 1):
                name = f"{noise.getrandbits(64):016x}"
                call = Call(f"call_{name}", f"{name}.py")
                said = Said(text=f"Done with {name}.") if step == length else Said((call,))
                body["stream"], pause = noise.random() < 0.6, _MARATHON_PAUSE if is_marathon else _PAUSE
                while True:  # as a harness does, it sends a failed turn again
                    if self._stopping.wait(pause * noise.uniform(0.5, 1.5)):
                        return
                    peer = peer or connect(self._port)
                    result = self._send(peer, self._enter(noise, api, body, said, is_marathon), body)
                    with self._lock:
                        self.results[result] += 1
                    if result == "answered":
                        break
                    peer.__exit__()
                    peer, pause = None, _PAUSE
                result_text = f"{name}\n{source_of(noise, noise.choice((100, 500, 2000)))}"
                history += [*write_entries(api, said), *write_entries(api, Result(call.id, result_text))]
        finally:
            if peer:
                peer.__exit__()

    def _enter(
        self, noise: random.Random, api: str, body: dict[str, Any], said: Said, is_marathon: bool
    ) -> SentRequest:
        digest, number = sha256(encoded(body)).digest(), next(self._numbers)
        in_text, hangs_up = noise.random() < _TEXT_CALLS, noise.random() < _HANG_UPS
        sent = SentRequest(number, api, body["stream"], digest, said, in_text, hangs_up, is_marathon)
        self.ledger[number] = sent
        return sent

    def _send(self, peer: Peer, sent: SentRequest, body: dict[str, Any]) -> str:
        headers = ("Content-Type: application/json", f"{NUMBER_HEADER}: {sent.number}")
        peer.send(request(encoded(body), PATHS[sent.api], headers=headers))
        if sent.hangs_up:
            sent.arrived.wait(3)
            time.sleep(0.05)
            return "hung up"
        try:
            reply = peer.receive()
        except (EOFError, ConnectionError):
            return "cut"
        return "answered" if reply.status == 200 else f"status {reply.status}"


def write_text_call(call: Call) -> str:
    return f"<tool_call>\n{json.dumps({'name': call.name, 'arguments': call.arguments})}\n</tool_call>"
