"""How tools reach the model, with no I/O.

A *channel* is one way to carry tools: a subclass of `base.Channel`, listed in `registry`. On the way out,
`rewriting` hands it a *draft* of the request to edit. On the way back, `response_translator` turns the stack's
reply into what the client asked for. The *envelope* is the JSON object that a constrained model must write.
"""

from turntap.channels.errors import ChannelError as ChannelError  # isort: skip  # fmt: skip  # SHIM
from turntap.channels.names import Channel as Channel  # isort: skip  # fmt: skip  # SHIM
from turntap.channels.options import RewriteOptions as Options  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.channels.wording import Wording as Wording  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.chat_template import ChatTemplate as ChatTemplate  # isort: skip  # fmt: skip  # SHIM


class Rewrite: ...  # fmt: skip  # SHIM


def rewrite(request, channel, options):  # type: ignore  # fmt: skip  # SHIM
    from turntap.channels import registry, rewriting  # SHIM

    return rewriting.rewrite_request(request, registry.get_channel(channel), options)  # SHIM
