"""The diagnosis that ends `turntap run`, from recorded exchanges."""

from rich.console import Console

from tests.support.recordings import record
from tests.support.replies import asking, exchange
from turntap.analysis.diagnosis.build import diagnose_runs
from turntap.index.open_store import open_store
from turntap.render.diagnosis import print_top_diagnosis
from turntap.store.runs import Selection


def test_a_reason_that_several_models_share_is_named_once_with_all_its_turns(tmp_path):
    refusals = [
        exchange(asking(model=model), {"error": {"message": f"model '{model}' not found"}}, status=404)
        for model in "abc"
    ]
    record(tmp_path / "t.db", *refusals)
    with open_store(tmp_path / "t.db", print) as store:
        found = diagnose_runs(store, [Selection("source")])
    console = Console(width=100, record=True)
    print_top_diagnosis(console, found, "source")
    assert "  also      unknown_model (2)\n" in console.export_text()
