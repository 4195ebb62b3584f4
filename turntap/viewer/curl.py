"""The endpoint for Copy as curl."""

from turntap.errors import InputError
from turntap.export.curl import curl_command
from turntap.stacks.config import Config
from turntap.store.store import Store
from turntap.text import one_line
from turntap.viewer.query import QueryParams
from turntap.viewer.turn import load_attempt
from turntap.wire.types import Json


def get_curl(config: Config, store: Store, query: QueryParams) -> Json:
    """Return a curl command that sends the request as the stack got it. The config has the upstream's address."""
    _, exchange = load_attempt(store, query)
    try:
        upstream = config.upstream(exchange.upstream)
    except InputError:
        problem = f"The address of upstream '{one_line(exchange.upstream)}' is unknown."
        raise InputError(f"{problem} Start `turntap ui` with the --config that names it.") from None
    return {"command": curl_command(exchange, upstream)}
