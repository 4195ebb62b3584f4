"""What --channel and the caps need before the first request."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from turntap.channels.caps import EpisodeCaps
from turntap.channels.errors import ChannelError
from turntap.channels.names import Channel
from turntap.channels.options import RewriteOptions
from turntap.channels.raw_prompt import NO_TEMPLATE
from turntap.channels.wording import Wording
from turntap.errors import InputError, UnfinishedError
from turntap.http.server_request import ServerRequest
from turntap.proxy.flow import Flow, Route
from turntap.proxy.live import LiveFlow, Steering
from turntap.stacks.identify import identify
from turntap.stacks.metadata_client import MetadataClient
from turntap.stacks.template import load_template, template_from_server
from turntap.stacks.upstream import Upstream


@dataclass
class Live:
    channel: Channel | None
    wording: Wording
    template: Path | None
    caps: EpisodeCaps

    async def prepare(self, upstream: Upstream) -> Callable[[Route, ServerRequest], Flow]:
        options = RewriteOptions(wording=self.wording)
        if self.channel is Channel.RAW:
            options = await _with_template(options, upstream, self.template or upstream.template)
        elif self.template:
            raise InputError("--template is for the raw channel. Add --channel raw, or leave it out.")
        return partial(LiveFlow, steering=Steering(self.channel, options, self.caps))


async def _with_template(options: RewriteOptions, upstream: Upstream, path: Path | None) -> RewriteOptions:
    template = load_template(path) if path else None
    ask, model = MetadataClient(upstream, upstream.credentials()), upstream.model or ""
    stack = await identify(ask, model)
    template = template or await template_from_server(ask, model)
    if ask.silent:
        raise UnfinishedError(
            f"{upstream.url} does not answer, and the raw channel must know what it is. Start it first."
        )
    if template is None:
        raise ChannelError(NO_TEMPLATE)
    return replace(options, template=template, stack=stack)
