"""Names the agent that sent each of some stored turns."""

from collections.abc import Sequence

from turntap.agents.registry import find_sender, name_client
from turntap.store.database import DamagedRowError
from turntap.store.episodes import SenderMarks
from turntap.store.exchanges import ExchangeReader
from turntap.store.store import Store
from turntap.wire.parsed_exchange import parse_exchange


def name_senders(store: Store, seqs: Sequence[int]) -> list[str | None]:
    """Return the coding agent of each turn, or else its SDK or program, or None. Call it within one snapshot.

    A request is read only where its User-Agent names no agent, and then once for each system prompt.
    """
    reader = store.episodes.exchange_reader()
    known: dict[SenderMarks, str | None] = {}
    names = []
    for seq, marks in zip(seqs, store.episodes.senders(seqs), strict=True):
        if marks not in known:
            agent = find_sender(marks.user_agent, "") or find_sender("", _first_message(store, reader, seq))
            known[marks] = agent.title if agent else name_client(marks.user_agent)
        names.append(known[marks])
    return names


def _first_message(store: Store, reader: ExchangeReader, seq: int) -> str:
    try:
        exchange = reader.get(seq)
    except DamagedRowError as error:
        store.warn(str(error))
        return ""
    return "".join(each.text for each in parse_exchange(exchange).request.messages[:1]) if exchange else ""
