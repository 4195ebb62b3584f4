"""Exporting to JSON Lines or HAR and importing again loses nothing, and a broken file changes nothing."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import corpus, episodes
from tests.support.recordings import record
from tests.support.replies import WEATHER, answering, asking, encoded, exchange, user
from tests.support.travel import contents
from turntap.classify.stack_info import StackInfo
from turntap.store.recorder import Recorder
from turntap.wire.exchange import Ending

FORMATS = pytest.mark.parametrize("form", ["jsonl", "har"])


@pytest.fixture
def recorded(db):
    """Record every kind of run, look-up and exchange, and return the database's contents."""
    record(db, *episodes.episode("r", 3), run="talk")
    zipped = [("Content-Encoding", "gzip"), ("X-Odd", "caf\xe9")]
    record(
        db,
        exchange(asking(model="probed"), answering("Hi"), episode_label="é/1", notes={"case": {"id": "a"}}),
        exchange(
            asking(user("a")), gzip.compress(encoded(answering("Hi"))), response_headers=zipped, lookup="a1"
        ),
        exchange(asking(user("b"), tools=()), answering("\x1b\u202e"), declared_tools=encoded([WEATHER])),
        exchange(b"\xff\xfe", status=None, ending=Ending.UNREACHABLE, fault="Nobody is there."),
        exchange(b"", method="GET", path="/api/tags?a=1"),
        run="mixed",
        upstream="my gpu",
    )
    planned = {
        "arm": "x",
        "source_turn": "ab",
        "repeat": 2,
        "channel": "text",
        "sent_path": "/v1/completions",
    }
    record(db, exchange(None, answering("Hi"), sent_body=b"{}", **planned), run="replayed")
    with Recorder(db, pytest.fail) as recorder:
        recorder.start_run("a probe", "probe", {"seed": 1})
        recorder.write_lookup("a1", "my gpu", "m", 1.0, StackInfo(name="vllm", version="0.9"))
        recorder.write_lookup("a2", "elsewhere", "m", 1.0, StackInfo(name="sglang"))
        recorder.write_probe(
            "my gpu", "probed", 2.0, StackInfo(takes_tools=False, takes_tools_evidence="a probe found it")
        )
    contents(db)
    with closing(sqlite3.connect(db)) as raw, raw:
        raw.execute("UPDATE runs SET lost = 3 WHERE name = 'mixed'")
    return contents(db)


@FORMATS
def test_every_record_is_imported_and_never_twice(cli, db, recorded, form):
    assert "tools_dropped" in str(recorded["turns"]) and "vllm" in str(recorded["turns"])
    Path("out").write_bytes(cli("export", "--format", form).raw)
    assert "Added 9 exchanges" in cli("import", "out", "--db", "other.db").err
    for target in ("other.db", db):
        assert "Nothing was added" in cli("import", "out", "--db", target).err
        assert contents(Path(target)) == recorded


@FORMATS
def test_the_corpus_keeps_its_verdicts(cli, db, form):
    record(db, *map(corpus.exchange_of, corpus.CASES[::5]))
    assert cli("export", "source", "--output", f"out.{form}").status == 0
    assert cli("import", f"out.{form}", "--db", "other.db").status == 0
    assert contents(Path("other.db")) == contents(db)


def test_a_run_exports_only_its_lookups_and_an_arm_only_its_exchanges(cli, recorded):
    lookups = [line["lookup"]["id"][:5] for line in cli("export", "mixed").lines if "lookup" in line]
    assert lookups == ["a1", "probe"]
    assert [next(iter(line)) for line in cli("export", "mixed:probed").lines].count("exchange") == 1


def test_har_has_the_url_and_bodies_in_its_standard_fields(cli, recorded):
    result = cli("export", "mixed", "--format", "har")
    entry = result.json["log"]["entries"][1]
    assert entry["request"]["url"] == "http://my%20gpu/v1/chat/completions"
    assert json.loads(entry["response"]["content"]["text"]) == answering("Hi")
    assert "request_body" not in entry["_turntap"]
    assert not {"\x1b", "\u202e"} & set(result.out)


def test_older_exchanges_are_linked_in_the_order_of_their_ends(cli, db):
    record(db, *episodes.episode("r", 4))
    start, run, *turns, end = cli("export").raw.splitlines(keepends=True)
    for part in (turns[2:], turns[:2]):
        Path("part").write_bytes(b"".join([start, run, *part, end]))
        assert cli("import", "part", "--db", "other.db").status == 0
    assert contents(Path("other.db")) == contents(db)


@pytest.mark.parametrize(
    ("form", "old", "new", "words"),
    [
        ("jsonl", '{"turntap":1}', '{"turntap":2}', "Upgrade turntap"),
        ("har", '"format":1', '"format":2', "Upgrade turntap"),
        ("jsonl", '{"end":true}\n', "", "breaks off after line"),
        ("jsonl", '{"end":true}', '{"end', "line 18: it is not JSON"),
        ("jsonl", '{"end":true}', "[1]", "line 18: it is not a run"),
        ("jsonl", '"repeat":2', '"repeat":"x"', "repeat: Input should be a valid integer"),
        ("jsonl", '"repeat":2', '"repeat":18446744073709551615', "repeat: is out of range"),
        ("jsonl", '"sent_body":"{}"', '"sent_body":7', "sent_body: should be text"),
        ("jsonl", "café", "caf€", "Latin-1"),
        ("har", '"ending":"unreachable"', '"ending":"odd"', "entry 4: ending"),
        ("har", '"entries":[', '"entries":[7,', "entry 1"),
        ("har", '"entries":[', '"entries":[{', "is not JSON"),
    ],
)
def test_a_broken_file_gives_one_line_and_changes_nothing(cli, recorded, form, old, new, words):
    Path("bad").write_text(cli("export", "--format", form).out.replace(old, new))
    record(Path("other.db"), exchange())
    before = contents(Path("other.db"))
    for target in ("other.db", "new.db"):
        result = cli("import", "bad", "--db", target)
        assert (result.status, result.err.count("\n")) == (2, 1)
        assert result.err.startswith("bad") and words in result.err
    assert contents(Path("other.db")) == before
    assert not list(Path().glob("new.db*"))


@pytest.mark.parametrize(
    ("content", "words"), [(b"", "is empty"), (b"\x1f\x8b", "uncompressed"), (b'{"a":1}', "neither HAR")]
)
def test_a_file_in_an_unknown_format_is_refused(cli, content, words):
    Path("bad").write_bytes(content)
    result = cli("import", "bad")
    assert result.status == 2 and words in result.err


def test_a_failed_export_leaves_the_output_path_as_it_was(cli, db, recorded):
    Path("old").write_text("kept")
    for arguments in (["--output", db], ["nope", "-o", "old"], ["-o", "."], ["-o", "no/such"]):
        assert cli("export", *arguments).status == 2
    assert Path("old").read_text() == "kept" and contents(db) == recorded
