"""What the classifier needs to know about stacks. `turntap.stacks` lies above it, and hands this in."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property, lru_cache
from typing import NamedTuple

from turntap.classify.catalogue import Cause
from turntap.classify.error_kinds import ErrorKind
from turntap.classify.stack_info import StackInfo
from turntap.http.headers import Headers, header
from turntap.wire.types import Reply

_MAX_SYSTEM_FINGERPRINT = 100
_UNRECOGNISED = StackInfo()


class KnownError(NamedTuple):
    """One of a stack's error messages."""

    kind: ErrorKind
    pattern: str  # searched for in the message, in lower case
    seen_in: str | None = None  # the versions that showed it, where known


class ErrorPattern(NamedTuple):
    """Every stack's patterns for one kind of error, compiled together."""

    cause: Cause
    is_refusal: bool
    regex: re.Pattern[str]


class ReplyPart(IntEnum):
    """Where a fingerprint is looked for, in the order in which the parts are searched."""

    SYSTEM_FINGERPRINT = auto()  # a pattern for the whole field, with a group for the version if it has one
    SERVER_HEADER = auto()
    STACK_HINT = auto()  # a key that the API's reader noted among the reply's stack hints
    CALL_ID = auto()  # the start of the first call's id
    ERROR = auto()  # words in the error message


class Fingerprint(NamedTuple):
    """Something in a reply that gives its stack away."""

    part: ReplyPart
    text: str
    priority: int = 0  # within a part the highest is tried first, and then the stack registered first
    hint_value: bool = True  # what a stack hint must be


@dataclass(frozen=True, kw_only=True)
class StackProfile:
    """The part of a stack's definition that verdicts depend on."""

    name: str  # as stored, and as given to --upstream
    fingerprints: Sequence[Fingerprint]
    errors: Sequence[KnownError]
    refuses_unusable_tools: bool  # it never drops tools silently, but refuses those that it cannot render
    ignores_tools_on: Mapping[str, str]  # each API on which it drops `tools`, with the evidence to give


class StackRules:
    """The profiles of all stacks, merged for matching."""

    def __init__(self, profiles: Sequence[StackProfile]) -> None:
        self.profiles = {profile.name: profile for profile in profiles}
        self._fingerprints: dict[ReplyPart, dict[Fingerprint, StackInfo]] = {part: {} for part in ReplyPart}
        names = {fingerprint: profile.name for profile in profiles for fingerprint in profile.fingerprints}
        for fingerprint in sorted(names, key=lambda fingerprint: -fingerprint.priority):
            self._fingerprints[fingerprint.part][fingerprint] = StackInfo(name=names[fingerprint])
        # A server sends the same one with every reply.
        self._by_system_fingerprint = lru_cache(maxsize=64)(self._match_system_fingerprint)

    def match_error(self, message: str) -> ErrorPattern | None:
        """Return the first kind of error that a server's message, in lower case, matches."""
        return next((pattern for pattern in self._error_patterns if pattern.regex.search(message)), None)

    def recognise(self, headers: Headers, reply: Reply) -> StackInfo:
        """Return the stack that a reply gives away, or an unknown one."""
        system_fingerprint = reply.stack_hints.get("system_fingerprint", "")[:_MAX_SYSTEM_FINGERPRINT]
        if stack := self._by_system_fingerprint(system_fingerprint):
            return stack
        server = header(headers, "server")
        for fingerprint, stack in self._fingerprints[ReplyPart.SERVER_HEADER].items():
            if server == fingerprint.text:
                return stack
        for fingerprint, stack in self._fingerprints[ReplyPart.STACK_HINT].items():
            if reply.stack_hints.get(fingerprint.text) is fingerprint.hint_value:
                return stack
        for fingerprint, stack in self._fingerprints[ReplyPart.CALL_ID].items():
            if reply.calls and reply.calls[0].id.startswith(fingerprint.text):
                return stack
        for fingerprint, stack in self._fingerprints[ReplyPart.ERROR].items():
            if reply.error and fingerprint.text in reply.error:
                return stack
        return _UNRECOGNISED

    def _match_system_fingerprint(self, text: str) -> StackInfo | None:
        for fingerprint, stack in self._fingerprints[ReplyPart.SYSTEM_FINGERPRINT].items():
            if found := re.fullmatch(fingerprint.text, text):
                return StackInfo(name=stack.name, version=found[1] if found.lastindex else None)
        return None

    @cached_property
    def _error_patterns(self) -> list[ErrorPattern]:
        """Compiled at the first error, since every command imports the rules."""
        known = [error for profile in self.profiles.values() for error in profile.errors]
        compiled = []
        for kind in ErrorKind:
            patterns = [*kind.value.patterns, *(error.pattern for error in known if error.kind is kind)]
            if patterns:  # an empty pattern would match every message
                regex = re.compile("|".join(dict.fromkeys(patterns)), re.DOTALL)
                compiled.append(ErrorPattern(kind.value.cause, kind.value.is_refusal, regex))
        return compiled
