"""`serve --keep` and `record(keep=...)`, with a real indexer."""

import sqlite3
from contextlib import closing

import pytest

import turntap
from tests.support.scraping import metrics_url, scrape
from tests.support.servers import ScriptedUpstream, serving, stored
from tests.support.sockets import CHAT, ask, request, wait_for
from turntap.errors import InputError

pytestmark = pytest.mark.server


def count_rows(db, table):
    with closing(sqlite3.connect(db)) as connection:
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def record_turn(upstream, db, **options):
    with turntap.record(upstream.url, db=db, identify=False, **options) as recording:
        ask(int(recording.url.rpartition(":")[2]))


def test_a_restarted_proxy_deletes_what_the_last_one_recorded_and_counts_every_turn(db):
    with ScriptedUpstream() as upstream:
        record_turn(upstream, db, run="mine")
        (mine,), chunks = stored(db), count_rows(db, "chunks")
        record_turn(upstream, db, keep="1s")
        with serving(upstream.url, db, "--keep", "1s", "--metrics-port", 0) as proxy:
            ask(proxy.port, request(path=f"/r/alice{CHAT}"))
            url = metrics_url(proxy)
            wait_for(lambda: scrape(url).total("turns_total") == 1)
            wait_for(lambda: count_rows(db, "chunks") == chunks and count_rows(db, "runs") == 1)
    assert stored(db) == [mine]
    assert "Keeping 1 second: older episodes are deleted for good." in proxy.output
    assert "It leaves alone 1 exchange of 1 run (mine)." in proxy.output


def test_an_unclear_limit_starts_nothing(db, cli):
    result = cli("serve", "--upstream", "ollama", "--port", 0, "--keep", "30M")
    assert (result.status, db.exists()) == (2, False)
    assert "not clearly an age or a size" in result.err
    with pytest.raises(InputError, match="keep"), turntap.record("ollama", db=db, keep=30):
        pass


def test_a_proxy_that_outlives_an_upgrade_says_that_it_no_longer_deletes(db):
    with ScriptedUpstream() as upstream, serving(upstream.url, db, "--keep", "1s") as proxy:
        ask(proxy.port)
        wait_for(lambda: count_rows(db, "verdicts") == 1)
        with closing(sqlite3.connect(db, timeout=30)) as connection, connection:
            connection.execute("UPDATE state SET value = value + 1 WHERE name = 'classifier'")
        proxy.wait_for_output("Another version of turntap")
        ask(proxy.port)
        wait_for(lambda: count_rows(db, "backlog") == 1)
    assert proxy.output.count("--keep deletes nothing") == 1
