"""How tools reach the model, with no I/O.

`rewrite` turns a client's request into what a channel sends. `handback` turns the stack's reply into what
the client asked for. The *envelope* is the JSON object that the constrained channels make a model write.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from turntap.channels.names import Channel, ChannelError

if TYPE_CHECKING:
    from turntap.channels.options import Options, Rewrite
    from turntap.channels.rewriting import rewrite
    from turntap.channels.wording import Wording
    from turntap.wire.writers.template import ChatTemplate

__all__ = ["Channel", "ChannelError", "ChatTemplate", "Options", "Rewrite", "Wording", "rewrite"]

_LOADED_ON_USE = {  # so that --help waits for none of them
    "ChatTemplate": "turntap.wire.writers.template",
    "Options": "turntap.channels.options",
    "Rewrite": "turntap.channels.options",
    "Wording": "turntap.channels.wording",
    "rewrite": "turntap.channels.rewriting",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _LOADED_ON_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LOADED_ON_USE[name]), name)
