"""The headers and the wordings by which harnesses give away a session, or what a request is for."""

from turntap.classify.purpose import Purpose

# Codex, Claude Code, and opencode. Of those that a request has, the first counts.
SESSION_HEADERS = (
    *("thread-id", "session-id", "session_id", "x-claude-code-session-id"),
    *("x-opencode-session-id", "x-session-id"),
)
PARENT_SESSION_HEADERS = ("x-codex-parent-thread-id", "x-opencode-parent-session-id", "x-parent-session-id")

HEADER_MARKS = (  # a header, a text that its value holds, and what that means; the first match counts
    ("x-codex-turn-metadata", '"request_kind":"compaction"', Purpose.COMPACTION),
    ("x-openai-subagent", "compact", Purpose.COMPACTION),
    ("x-openai-subagent", "collab_spawn", Purpose.SUBAGENT),
    ("x-openai-subagent", "", Purpose.OTHER),
    ("x-claude-code-agent-id", "", Purpose.SUBAGENT),
    *((name, "", Purpose.SUBAGENT) for name in PARENT_SESSION_HEADERS),
)

WORDINGS = {  # each begins a line of the system prompt, or of the last message
    "You are performing a CONTEXT CHECKPOINT COMPACTION": Purpose.COMPACTION,  # Codex
    "Your task is to create a detailed summary of the conversation": Purpose.COMPACTION,  # Claude Code
    "Your task is to create a detailed summary of this conversation": Purpose.COMPACTION,
    "First, reason in your scratchpad. Then, generate the <state_snapshot>": Purpose.COMPACTION,  # Qwen Code
    "You are a context summarization agent": Purpose.COMPACTION,  # opencode
    "You are a title generator": Purpose.TITLE,
    "*Briefly* summarize this partial conversation": Purpose.COMPACTION,  # aider
    "You are an expert software engineer that generates concise, one-line Git commit": Purpose.OTHER,
}
