"""Bodies come back byte for byte, and a history that is resent takes little space."""

from contextlib import closing
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from xxhash import xxh3_64_hexdigest

from tests.support.episodes import episode
from tests.support.servers import stored
from turntap.store.bodies import DICTIONARY, BodyReader, BodyWriter
from turntap.store.database import connect

PIECES = [b"}", b'"tools"', b"\\n", b"\x00\xff", b"a" * 511, b"b" * 4000, bytes(range(125)) * 530]
BODIES = st.lists(st.sampled_from(PIECES) | st.binary(max_size=9), max_size=12).map(b"".join)


def test_any_body_comes_back_byte_for_byte(db):
    with closing(connect(db, create=True)) as connection:
        bodies, read = BodyWriter(connection), BodyReader(connection).get

        @settings(derandomize=True, database=None, deadline=None)
        @given(BODIES)
        def check(body):
            assert read(bodies.put_shared(body)) == read(bodies.put_whole(body)) == body

        check()


def record(recorder, exchanges):
    with recorder() as writing:
        for exchange in exchanges:
            writing.write_exchange(exchange)


def size_on_disk():
    return sum(path.stat().st_size for path in Path().rglob("*"))


def test_a_long_episode_takes_a_twentieth_of_its_wire_bytes(recorder, db):
    exchanges = list(episode("r", 100))
    record(recorder, exchanges)
    assert stored(db) == exchanges
    assert size_on_disk() * 20 <= sum(len(each.request_body + each.response_body) for each in exchanges)


def test_another_process_shares_what_is_stored_already(recorder, db):
    sizes = [size_on_disk()]
    for run in ("first", "second"):
        record(recorder, list(episode(run, 200))[-1:])
        stored(db)
        sizes.append(size_on_disk())
    assert (sizes[2] - sizes[1]) * 10 < sizes[1] - sizes[0]


def test_the_dictionary_that_stored_chunks_depend_on_never_changes():
    assert xxh3_64_hexdigest(DICTIONARY) == "ca074a2557cb2b12"
