"""The chart of a sweep's curve."""

import pytest

from turntap.analysis.sweep_curves import Curve, SweepRequest, build_steps, find_limit
from turntap.render.charts.sweep_chart import sweep_chart


def test_a_curve_has_a_gap_where_nothing_was_served():
    failures = {5: None, 10: "context_overflow"}
    steps = build_steps(
        [SweepRequest(size, "c", 1, why, True, True, 0.5, None) for size, why in failures.items()]
    )
    axes = {"description_length": 0, "name_length": 0, "position": "first"}
    curve = Curve(name="n", arm="a", cases=1, draws=1, steps=steps, limit=find_limit(steps, 0.75), **axes)
    rates, _, tokens = sweep_chart(curve, 0.75).axes
    lines = {line.get_label(): list(line.get_ydata()) for line in rates.lines}
    assert lines["right tool, of those served"] == pytest.approx([1, float("nan")], nan_ok=True)
    assert lines["not served"] == [0, 1]
    assert [each.get_text() for each in tokens.texts] == ["not measured"]
