"""Finds the user's task among the messages with which a harness opens an episode."""

from collections.abc import Sequence

from turntap.wire.types import Message

_NOTE_END = "</system-reminder>"  # Claude Code and Qwen Code put these before the task, in the same message
_NOTE_START = "[SYSTEM]"  # Cline puts a user message of its own after the task


def find_task(messages: Sequence[Message]) -> str:
    """Return the last user message, less the harness's notes. If there are only notes, return the last one."""
    texts = [message.text for message in reversed(messages) if message.role == "user"]
    bare = (text.rpartition(_NOTE_END)[2].strip() for text in texts if not text.startswith(_NOTE_START))
    return next(filter(None, bare), texts[0] if texts else "")
