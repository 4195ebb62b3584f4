"""The base class of channels: what each must say about itself, and what it must do."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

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
