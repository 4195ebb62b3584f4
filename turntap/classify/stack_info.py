"""What is known about the server behind an exchange."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class StackInfo:
    """None means that the server did not tell."""

    name: str = "unknown"  # ollama, llama.cpp, vllm, sglang or unknown
    version: str | None = None
    tool_parser: str | None = None  # "none" where the server says that it has none
    reasoning_parser: str | None = None
    takes_tools: bool | None = None  # whether the chat template puts `tools` into the prompt
    takes_tools_evidence: str | None = None  # how that is known
    template_hash: str | None = None
    quantisation: str | None = None
    context_size: int | None = None
