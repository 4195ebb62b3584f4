"""`turntap runs`."""

from tests.support.recordings import record
from tests.support.replies import answering, asking, exchange
from turntap.store.store import prepare_database

MODEL = "hf.co/unsloth/Qwen3-Coder-30B-A3B-Instruct-GGUF:Q4_K_M"


def test_long_names_stay_whole_and_control_codes_are_spelt_out(db, cli):
    record(db, exchange(asking(model=MODEL), answering("Hi")), run="a b:ü\x1b[31m")
    _, run, arm = cli("runs").out.splitlines()
    assert run.endswith("1          1  a b:ü\\x1b[31m")
    assert arm.lstrip() == f"recorded/{MODEL}/native"


def test_csv_has_the_same_header_with_and_without_runs(db, cli):
    prepare_database(db)
    header = cli("runs", "--format", "csv").out
    record(db, exchange(reply=answering("Hi")))
    (run,) = cli("runs", "--format", "json").json["runs"]
    assert header == ",".join(run) + "\n"
    assert cli("runs", "--format", "csv").out.startswith(f"{header}source,recording,")
