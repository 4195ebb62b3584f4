"""The disk that one episode takes, and the time to read it back: python -m benchmarks.disk

Each episode goes through a real proxy into a new database. Every file that is left after it stops is counted.
Wire bytes are the bodies alone, and each is compared with what the database gives back.
"""

import timeit
from functools import partial
from typing import NamedTuple

from benchmarks import traffic
from benchmarks.contenders import print_table, started
from tests.support.servers import stored
from tests.support.sockets import connect
from turntap.index.open_store import open_store

TERSE = traffic.Shape(turns=100, tools=3, words=40, result=400, manner="whole")
WORDY = TERSE._replace(tools=6, words=196, result=2500)
SHAPES = [shape._replace(manner=manner) for shape in (TERSE, WORDY) for manner in ("whole", "burst")]
LONG = TERSE._replace(turns=500)
TIMED_TURNS = (10, 100, 500)


class Recorded(NamedTuple):
    sizes: list[str]
    read_times: list[list[str]]


def record(upstream: int, shape: traffic.Shape) -> Recorded:
    bodies = []
    with started("turntap", upstream) as turntap:
        with connect(turntap.port) as client:
            for request in traffic.episode(shape, seed=0):
                client.send(request)
                bodies.append((request.partition(b"\r\n\r\n")[2], traffic.read_reply(client)[0]))
        turntap.stop()
        disk = sum(path.stat().st_size for path in turntap.database.parent.glob("turntap.db*"))
        with open_store(turntap.database, print) as store:
            if [(each.request_body, each.response_body) for each in stored(store.path)] != bodies:
                raise RuntimeError("A body came back changed.")
            read_times = []
            for number, turn in enumerate(store.turns(), 1):
                if number in TIMED_TURNS:
                    took = min(timeit.repeat(partial(store.deciding_exchange, turn.id), number=1, repeat=20))
                    size = sum(map(len, bodies[number - 1])) / 1000
                    figures = (f"{size:.0f}", f"{took * 1e3:.2f}", f"{took * 1e6 / size:.1f}")
                    read_times.append([f"{number} of {shape.turns}", *figures])
    wire = sum(len(asked) + len(answered) for asked, answered in bodies)
    growth = (len(bodies[-1][0]) - len(bodies[0][0])) / (shape.turns - 1) / 1000
    name = (
        f"{shape.turns} turns, {growth:.1f} KB a turn, {'whole' if shape.manner == 'whole' else 'streamed'}"
    )
    return Recorded([name, f"{wire / 1000:,.0f}", f"{disk / 1000:,.0f}", f"1/{wire / disk:.1f}"], read_times)


def main() -> None:
    with traffic.upstream() as upstream:
        recorded = [record(upstream, shape) for shape in (*SHAPES, LONG)]
    print_table("Disk use.", ["episode", "wire, KB", "disk, KB", "share"], [each.sizes for each in recorded])
    print_table(
        "Reading one exchange back, at best of 20 tries.",
        ["turn", "bodies, KB", "ms", "µs a KB"],
        recorded[0].read_times + recorded[-1].read_times,
    )


if __name__ == "__main__":
    main()
