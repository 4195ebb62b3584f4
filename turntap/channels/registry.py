"""The `Channel` base class, a subclass for each channel, and the registry that finds them by name.

To add one, write its class here and list it in `_ALL`. Flags, matrix files, help and completion follow.
"""

from abc import ABC, abstractmethod
from enum import StrEnum
from typing import TYPE_CHECKING

from turntap.channels.errors import ChannelError
from turntap.text import one_line

if TYPE_CHECKING:  # --help lists the channels, and must not wait for the code that rewrites requests
    from turntap.channels.draft import RequestDraft


class Channel(ABC):
    """One way for tools to reach the model. Other code asks these traits, and never tests the name.

    No trait has a default, so that a new channel must decide each. A test checks that it has.
    """

    name: str  # as --channel takes it, and as it is stored
    changes_requests: bool  # False: tools stay as the harness sent them
    needs_template: bool  # turntap renders the model's chat template, and sends a bare prompt
    returns_native_calls: bool  # the server is meant to parse calls. False: they are meant to come as text
    uses_own_dialect: bool  # nothing that turntap adds tells the model how to write a call
    uses_envelope: bool  # the reply is held to the JSON envelope
    forces_call: bool  # the model may not answer in prose
    tried_by_verify: bool  # `diagnose --verify` tries it unless --channel names others

    @abstractmethod
    def carry_tools(self, draft: "RequestDraft") -> None:
        """Edit the draft so that its tools reach the model this way. Raise ChannelError if they cannot."""


class NativeChannel(Channel):
    """Leaves the tools in the `tools` field, for the server to render and to parse."""

    name = "native"
    returns_native_calls = uses_own_dialect = True
    changes_requests = needs_template = uses_envelope = forces_call = tried_by_verify = False

    def carry_tools(self, draft: "RequestDraft") -> None:
        """They are already where they belong."""


class RepairChannel(NativeChannel):
    """Does as `native` does until a turn breaks. `channels.repair` then chooses the smallest change that works."""

    name = "repair"
    tried_by_verify = True


class HintChannel(Channel):
    """Keeps the `tools` field, and repeats the tools in the system prompt."""

    name = "hint"
    changes_requests = returns_native_calls = tried_by_verify = True
    needs_template = uses_own_dialect = uses_envelope = forces_call = False

    def carry_tools(self, draft: "RequestDraft") -> None:
        if draft.tools:
            draft.fill_tools_field()
            draft.add_instructions()


class TextChannel(Channel):
    """Moves the tools into the system prompt, and earlier calls and results into plain messages."""

    name = "text"
    changes_requests = tried_by_verify = True
    needs_template = returns_native_calls = uses_own_dialect = uses_envelope = forces_call = False

    def carry_tools(self, draft: "RequestDraft") -> None:
        draft.move_tools_to_prompt()


class ConstrainedChannel(Channel):
    """Does as `text` does, and holds the reply to a JSON Schema: valid calls, or a final answer."""

    name = "constrained"
    changes_requests = uses_envelope = tried_by_verify = True
    needs_template = returns_native_calls = uses_own_dialect = forces_call = False

    def carry_tools(self, draft: "RequestDraft") -> None:
        draft.move_tools_to_prompt()
        draft.constrain_reply()


class ForcedChannel(ConstrainedChannel):
    """Does as `constrained` does, but allows no final answer."""

    name = "forced"
    forces_call = True
    tried_by_verify = False  # it always gets a call, so it proves nothing


class RawChannel(Channel):
    """Renders the model's own chat template here, so that the server only continues the text."""

    name = "raw"
    changes_requests = needs_template = uses_own_dialect = tried_by_verify = True
    returns_native_calls = uses_envelope = forces_call = False

    def carry_tools(self, draft: "RequestDraft") -> None:
        draft.render_template()


class BfclPromptChannel(Channel):
    """Sends a suite's case as BFCL's Prompt mode does. Only `bench` has it, which writes the messages."""

    name = "bfcl-prompt"
    changes_requests = True
    needs_template = returns_native_calls = uses_own_dialect = False
    uses_envelope = forces_call = tried_by_verify = False

    def carry_tools(self, draft: "RequestDraft") -> None:
        if draft.options.prompt_messages is None:
            raise ChannelError(f"The {self.name} channel is only for `turntap bench`. Use the text channel.")
        draft.replace_messages(draft.options.prompt_messages)


class UnknownChannel(Channel):
    """Stands in for a channel that a stored turn names and this version lacks."""

    changes_requests = True
    needs_template = returns_native_calls = uses_own_dialect = False
    uses_envelope = forces_call = tried_by_verify = False

    def __init__(self, name: str) -> None:
        self.name = name

    def carry_tools(self, draft: "RequestDraft") -> None:
        raise ChannelError(f"This version of turntap has no {one_line(self.name)} channel. Upgrade it.")


# Help lists them in this order. The least intrusive come first, which is how --verify decides a tie.
_ALL = (
    NativeChannel(),
    RepairChannel(),
    HintChannel(),
    TextChannel(),
    ConstrainedChannel(),
    ForcedChannel(),
    RawChannel(),
)
CHANNELS: dict[str, Channel] = {channel.name: channel for channel in _ALL}
BENCH_CHANNELS = CHANNELS | {BfclPromptChannel.name: BfclPromptChannel()}

if TYPE_CHECKING:
    ChannelName = str
    BenchChannelName = str
else:  # the type of a flag or a setting: from an enum, typer and pydantic check and complete the names
    ChannelName = StrEnum("ChannelName", {name: name for name in CHANNELS})
    BenchChannelName = StrEnum("BenchChannelName", {name: name for name in BENCH_CHANNELS})


def get_channel(name: str | None) -> Channel:
    """Return the channel of this name. None, as in an exchange that was only forwarded, means native."""
    name = name or NativeChannel.name
    return BENCH_CHANNELS.get(name) or UnknownChannel(name)


if TYPE_CHECKING:  # --help lists the channels, and must not wait for the code that rewrites requests
    from turntap.channels.draft import RequestDraft
