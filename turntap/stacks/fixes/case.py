"""What a fix is chosen from, and what it is made of."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from turntap.classify.stack_info import StackInfo
from turntap.classify.verdict import Blame

_SERVERS = {"ollama": "Ollama", "llama.cpp": "llama.cpp", "vllm": "vLLM", "sglang": "SGLang"}


@dataclass(frozen=True, kw_only=True)
class Case:
    cause: str
    blame: Blame
    stack: StackInfo
    model: str = ""
    upstream: str = ""
    channel: str = "native"
    api: str = "chat"
    dialect: str | None = None  # the form in which the model was seen to write calls
    tokens: int = 0  # the least that the longest prompt needs, where it did not fit

    @property
    def server(self) -> str:
        return _SERVERS.get(self.stack.name, "the server")


class Step(NamedTuple):
    words: str
    commands: tuple[str, ...] = ()  # shell commands, or flags to add to one


def step(words: str, *commands: str) -> Step:
    return Step(words, commands)


def fix_text(steps: Iterable[Step]) -> str:
    return "\n".join(
        line for words, commands in steps for line in (words, *(f"    {each}" for each in commands))
    )
