"""Which stack a reply came from, by what the reply itself gives away."""

import re
from functools import lru_cache

from turntap.classify.stack_info import StackInfo
from turntap.http.headers import Headers, header
from turntap.wire.neutral import Reply

_UNKNOWN = StackInfo()
_OLLAMA, _LLAMA_CPP, _VLLM, _SGLANG = (
    StackInfo(name=name) for name in ("ollama", "llama.cpp", "vllm", "sglang")
)

_FINGERPRINTS = (  # `system_fingerprint`, with the version where it has one
    ("ollama", re.compile(r"fp_ollama()")),  # 0.24
    ("vllm", re.compile(r"vllm-(\d[\w.+]*)(?:-.*)?")),  # from 0.24
    ("llama.cpp", re.compile(r"(b\d+-[0-9a-f]{6,40})")),
)
_MARKS = (
    ("matched_stop", True, _SGLANG),  # 0.5.9 and 1.0
    ("load_duration", False, _SGLANG),  # 1.0 imitates Ollama's API, with null timings
    ("load_duration", True, _OLLAMA),
    ("timings", True, _LLAMA_CPP),
    ("stop_reason", True, _VLLM),  # 0.9 and 0.35
    ("kv_transfer_params", True, _VLLM),
)
_ERRORS = (
    ("registry.ollama.ai/", _OLLAMA),
    ("--enable-auto-tool-choice", _VLLM),
    ("--allow-auto-truncate", _SGLANG),
    ("--jinja", _LLAMA_CPP),
)


def stack_of(headers: Headers, reply: Reply) -> StackInfo:
    marks = reply.marks
    fingerprint = marks.get("system_fingerprint")
    if fingerprint and (stack := _by_fingerprint(fingerprint[:100])):
        return stack
    if header(headers, "server") == "llama.cpp":
        return _LLAMA_CPP
    for key, value, stack in _MARKS if marks else ():
        if marks.get(key) is value:
            return stack
    if reply.calls and reply.calls[0].id.startswith("chatcmpl-tool-"):
        return _VLLM
    if reply.error:
        return next((stack for words, stack in _ERRORS if words in reply.error), _UNKNOWN)
    return _UNKNOWN


@lru_cache(maxsize=64)
def _by_fingerprint(fingerprint: str) -> StackInfo | None:
    for name, pattern in _FINGERPRINTS:
        if found := pattern.fullmatch(fingerprint):
            return StackInfo(name=name, version=found[1] or None)
    return None
