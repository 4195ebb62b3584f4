"""Reads the exchange behind a turn, for the few analyses that need more than its verdict."""

from dataclasses import replace

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.store.database import DamagedRowError
from turntap.store.store import Store
from turntap.wire.exchange import Exchange
from turntap.wire.parsed_exchange import ParsedExchange, parse_exchange
from turntap.wire.types import Reply


def read_exchange(store: Store, turn: ClassifiedTurn) -> ParsedExchange | None:
    """Return the turn's deciding attempt. If it is damaged, warn and return None, so that the analysis goes on."""
    try:
        return parse_exchange(store.deciding_exchange(turn.id))
    except DamagedRowError as error:
        store.warn(str(error))
        return None


def parse_any_reply(exchange: Exchange) -> Reply:
    """Parse the reply even if it has no status, since a capture may hold only its body."""
    return parse_exchange(replace(exchange, status=exchange.status or 200)).reply
