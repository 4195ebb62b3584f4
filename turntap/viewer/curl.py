"""The endpoint for Copy as curl."""

from turntap.errors import InputError
from turntap.http.headers import escape_target
from turntap.stacks.config import Config
from turntap.store.credentials import REDACTED
from turntap.store.store import Store
from turntap.text import one_line
from turntap.viewer.query import QueryParams
from turntap.viewer.turn import load_attempt
from turntap.wire.curl import curl_command
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Json


def get_curl(config: Config, store: Store, query: QueryParams) -> Json:
    """Return a curl command that sends the request as the stack got it. The config has the upstream's address."""
    _, exchange = load_attempt(store, query)
    request = parse_exchange(exchange).upstream_request
    if request.read_error:
        raise InputError(f"{request.read_error} Download its bytes from the Raw tab, and send those.")
    needs_key = any(value == REDACTED for _, value in exchange.request_headers)
    try:
        url = config.upstream(exchange.upstream).url + escape_target(exchange.upstream_path)
    except InputError:
        problem = f"The address of upstream '{one_line(exchange.upstream)}' is unknown."
        raise InputError(f"{problem} Start `turntap ui` with the --config that names it.") from None
    return {"command": curl_command(url, request.body, needs_key=needs_key)}
