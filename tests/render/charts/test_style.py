"""Wrapping long names in charts."""

import pytest

from turntap.render.charts.style import wrap_name


@pytest.mark.parametrize("length", [200, 5000])
def test_a_long_name_keeps_both_ends(length):
    lines = wrap_name("start" + "x" * length + "Q4_K_M", 30).split("\n")
    assert (len(lines), max(map(len, lines)), lines[0][:5], lines[-1][-6:]) == (3, 30, "start", "Q4_K_M")
