"""The calls that are too large to simulate, and ordinary ones like them."""

from types import SimpleNamespace

import pytest

from turntap.suites.simulation_limits import refuse_endless_work


@pytest.mark.parametrize(
    ("tool", "endless", "ordinary"),
    [
        ("logarithm", {"precision": "100000000"}, {"precision": "5"}),
        ("logarithm", {"value": "1e" + "9" * 4000}, {"value": "1e9", "precision": "high"}),
        ("round_number", {"decimal_places": -(10**9)}, {"decimal_places": -2}),
        ("power", {"base": 10**2000, "exponent": 1000}, {"base": 10**2000, "exponent": -1000}),
    ],
)
def test_a_number_is_refused_however_it_is_written(tool, endless, ordinary):
    refuse_endless_work(tool, ordinary, None)
    with pytest.raises(ValueError, match=f"too large for {tool}"):
        refuse_endless_work(tool, endless, None)


def test_folders_that_were_copied_into_each_other_are_not_walked():
    folder = SimpleNamespace(contents={"file": SimpleNamespace()})
    folder.contents["itself"] = folder
    refuse_endless_work("find", {}, folder)
    for _ in range(60):
        folder = SimpleNamespace(contents={"a": folder, "b": folder})
    refuse_endless_work("ls", {}, folder)
    with pytest.raises(ValueError, match="too large for find"):
        refuse_endless_work("find", {}, folder)
