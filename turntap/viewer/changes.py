"""The endpoint for a turn's Changes tab: how its request differs from the one before."""

from turntap.store.store import Store
from turntap.viewer.differences import differences_json
from turntap.viewer.lineage import previous_turn_id
from turntap.viewer.query import QueryParams
from turntap.viewer.turn import load_attempt
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Json


def get_changes(store: Store, query: QueryParams) -> Json:
    """Compare the request with the attempt before `attempt` if there is one, or else with the turn before."""
    turn, exchange = load_attempt(store, query)
    ids = store.attempt_ids(turn.id)
    previous = ids.index(exchange.id) if query.number("attempt") else 0
    if previous:
        since, earlier = {"id": turn.id, "attempt": previous}, store.exchange(ids[previous - 1])
    elif parent := previous_turn_id(store, turn):
        since, earlier = {"id": parent}, store.deciding_exchange(parent)
    else:
        return {"since": None}
    is_repair = previous and "repair_of" in exchange.notes  # the harness sent only one of these two requests
    parsed = map(parse_exchange, (earlier, exchange))
    before, after = (each.upstream_request if is_repair else each.request for each in parsed)
    if unread := before.read_error or after.read_error:
        return {"since": since, "unread": unread}
    return {"since": since} | differences_json(before.body, after.body)
