"""What linking remembers about each turn, and the index in which it finds turns by key."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from itertools import islice
from typing import NamedTuple, Protocol

from xxhash import xxh32_intdigest

from turntap.classify.purpose import Purpose

MAX_CANDIDATES = 32  # how many of the turns under one key are compared


class KeyKind(IntEnum):
    """Keeps the keys of different rules apart."""

    RETRY = 1
    TAG = 2
    ID = 3
    HISTORY = 4
    ECHO = 5
    REPLY = 6
    QUOTE = 7
    ARM_TAG = 8
    SESSION = 9
    TASK = 10
    QUESTION = 11
    TITLE = 12
    EXCHANGE = 13

    def key(self, *hashes: int) -> int:
        """Mix hashes into a key of this kind that fits SQLite's signed integers."""
        mixed = int(self)
        for part in hashes:
            mixed = (mixed * 0x9E3779B97F4A7C15 + part) & 0x7FFF_FFFF_FFFF_FFFF
        return mixed


class Link(StrEnum):
    """How an attempt was joined to its turn, or a turn to its episode."""

    RETRY_HEADER = "retry_header"
    SAME_REQUEST = "same_request"
    AFTER_UNUSABLE = "after_unusable"
    REPAIR = "repair"

    LABEL = "label"
    SESSION = "session"
    RESPONSE_ID = "response_id"
    CALL_ID = "call_id"
    ECHO = "echo"
    BRANCH = "branch"
    PREFIX = "prefix"
    GROWN = "grown"
    REWRITTEN = "rewritten"
    QUOTED = "quoted"


@dataclass(slots=True)
class TurnNode:
    """A turn, as a row of `links`. Attempts are known by their `seq`, and a turn by that of its first."""

    seq: int
    episode: int
    parent: int | None = None
    link: str | None = None
    certain: bool = True
    continued: bool = False

    outcomes: str = ""  # of its attempts, with spaces between
    repair_attempts: int = 0  # how many of them --repair sent
    last: int = 0  # its last attempt
    deciding: int = 0  # the last attempt that the model answered, else the last
    gap: float = 0.0  # the wait before the last attempt
    ended: float = 0.0
    free_at: float = 0.0  # the earliest moment at which the client could have sent what follows
    retry_count: int | None = None
    retry_tag: str | None = None
    connection: str | None = None  # None once it is known to have closed

    history: int = 0  # these are hashes from `HashedConversation`
    setting: int = 0
    opening: int = 0
    reply_hash: int = 0
    reply_length: int = 0
    had_tools: bool = False
    arm: int = 0  # from `hash_arm`

    purpose: str = Purpose.MAIN.value
    parent_episode: int | None = None  # the one that a side call serves, which may be its own
    caller: int | None = None  # within a subagent, the episode that started it, or 0 if that is unknown
    summarised: int = 0  # how many messages its reply stands for, should that prove to be a summary

    @property
    def last_outcome(self) -> str:
        return self.outcomes.rpartition(" ")[2]


def hash_arm(upstream: str, model: str) -> int:
    """Hash a model into the high bits and its server into the low 32, so that each can be compared."""
    server = upstream.rpartition("://")[2]
    return xxh32_intdigest(model.encode()) >> 1 << 32 | xxh32_intdigest(server.encode())


def may_share_episode(arm: int, other: int) -> bool:
    """Whether one episode may hold both: an agent may use two models, but one model on two servers is a comparison."""
    return arm == other or arm >> 32 != other >> 32


class LinkMatch(NamedTuple):
    """An earlier turn that an attempt retries or continues, and how that is known."""

    node: TurnNode
    link: Link
    certain: bool


class LinkIndex(Protocol):
    """Turns, filed under integer keys."""

    def find(self, key: int) -> list[TurnNode]:
        """Return the latest MAX_CANDIDATES turns under the key, latest first."""

    def known(self, keys: Sequence[int]) -> set[int]:
        """Return those of the keys that have a turn."""

    def save(self, node: TurnNode, keys: Sequence[int] = ()) -> None:
        """Store the turn's present state, and file it under the keys as well."""

    def mark_continued(self, node: TurnNode) -> None: ...

    def save_purpose(self, node: TurnNode) -> None:
        """Store the purpose and the parent episode of a turn that was saved before."""

    def remove_key(self, key: int, node: TurnNode) -> None: ...


class MemoryLinkIndex:
    """A `LinkIndex` that needs no database."""

    def __init__(self) -> None:
        self._by_key: dict[int, dict[int, TurnNode]] = {}

    def find(self, key: int) -> list[TurnNode]:
        nodes = self._by_key.get(key)
        return list(islice(reversed(nodes.values()), MAX_CANDIDATES)) if nodes else []

    def known(self, keys: Sequence[int]) -> set[int]:
        return {key for key in keys if self._by_key.get(key)}

    def save(self, node: TurnNode, keys: Sequence[int] = ()) -> None:
        for key in keys:
            self._by_key.setdefault(key, {})[node.seq] = node

    def mark_continued(self, node: TurnNode) -> None:
        node.continued = True

    def save_purpose(self, node: TurnNode) -> None:
        """Do nothing: the node that was changed is the stored one."""

    def remove_key(self, key: int, node: TurnNode) -> None:
        self._by_key.get(key, {}).pop(node.seq, None)
