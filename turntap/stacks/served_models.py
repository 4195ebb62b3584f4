"""Asks a server, before any traffic, which models it has and how long a context it gives one of them."""

from collections.abc import Callable
from typing import NamedTuple

from turntap.classify.stack_info import StackInfo
from turntap.http.headers import Headers
from turntap.stacks.registry import STACKS, identify
from turntap.stacks.upstream import Upstream
from turntap.wire.json_values import as_objects, as_text

_LOAD_DEADLINE = 300.0


class ServedModels(NamedTuple):
    """What a server says to a client with certain credentials."""

    names: list[str]
    stack: StackInfo  # as for no model in particular
    refused_key: bool
    connect_problem: str = ""


async def list_models(upstream: Upstream, credentials: Headers) -> ServedModels:
    from turntap.stacks.metadata_client import MetadataClient  # a recorder that asks nothing starts sooner

    ask = MetadataClient(upstream, credentials)
    names = [as_text(entry.get("id")) for entry in as_objects((await ask("/v1/models")).get("data"))]
    stack = await identify(ask, "")  # also because some stacks list their models without asking for the key
    return ServedModels([name for name in names if name], stack, ask.refused_key, ask.connect_problem)


async def identify_loaded(
    upstream: Upstream, credentials: Headers, model: str, tell: Callable[[str], None]
) -> StackInfo:
    """Look a model up, after loading it on a stack that chooses the context size only then."""
    from turntap.stacks.metadata_client import MetadataClient

    info = await identify(MetadataClient(upstream, credentials), model)
    route = STACKS[info.name].load_route if info.name in STACKS else None
    if route is None or info.takes_tools is None:  # the latter: it does not have the model
        return info
    if info.lacks_context:
        tell(f"Loading {model}, to learn its context size.")
    # Also if it is loaded: another client may have asked for a size that the next plain request would undo.
    await MetadataClient(upstream, credentials, _LOAD_DEADLINE)(route, {"model": model, "stream": False})
    return await identify(MetadataClient(upstream, credentials), model)
