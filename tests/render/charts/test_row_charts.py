"""The charts of rates and outcomes."""

import matplotlib

from tests.support.analysis import build_report
from tests.support.turns import episodes, turn
from turntap.analysis import GroupBy
from turntap.classify.verdict import Outcome
from turntap.render.charts.row_charts import RowName, outcomes_chart, rates_chart
from turntap.render.charts.style import MATPLOTLIB_SETTINGS


def chart_rows(turns):
    return [(RowName("", group.name), group) for group in build_report(turns, by=[GroupBy.MODEL]).groups]


def test_a_measured_zero_is_drawn_as_a_point_and_an_unmeasured_rate_as_words():
    rows = chart_rows(
        [
            turn("rejection", model="refused"),
            turn("timeout", model="slow"),
            turn("no_call", model="blind", findings=["tools_dropped"]),
            turn("no_call", model="chat", offered=False),
            turn("no_call", model="prose"),
            *episodes([(1, 1), (1, 2)], model="fair"),
        ]
    )
    healthy, fidelity, validity = rates_chart(rows).axes
    assert [each.get_text() for each in healthy.texts] == ["0%"] * 3 + ["100%"] * 3
    reasons = [f"not measured: {why}" for why in ("refused", "no answer", "tools dropped", "no tools")]
    assert [each.get_text() for each in fidelity.texts] == [*reasons, "0%", "75%"]
    assert [each.get_text() for each in validity.texts] == [*reasons, "not measured: no calls", "100%"]
    prose, fair = (group.fidelity for _, group in rows[-2:])
    drawn = [list(line.get_xdata()) for line in fidelity.lines]
    assert drawn == [[0, prose.ci_high], [0], [fair.ci_low, fair.ci_high], [0.75]]


def test_a_bar_lays_the_shares_of_its_outcomes_end_to_end():
    figure = outcomes_chart(chart_rows([turn(), turn("rejection"), turn("no_call"), turn()]))
    assert [(bar.get_x(), bar.get_width()) for bar in figure.axes[0].patches] == [
        (0, 0.5),
        (0.5, 0.25),
        (0.75, 0.25),
    ]
    assert [each.get_text() for each in figure.legends[0].texts] == ["native_call", "no_call", "rejection"]


def test_every_outcome_has_a_colour_of_its_own():
    bars = outcomes_chart(chart_rows(map(turn, Outcome))).axes[0].patches
    assert len({bar.get_facecolor() for bar in bars}) == len(Outcome)


def test_long_names_overlap_nothing():
    group = chart_rows([turn()])[0][1]
    rows = [(RowName(f"{n // 2}" + "heading " * 40, letter * 200), group) for n, letter in enumerate("WiM@")]
    with matplotlib.rc_context(MATPLOTLIB_SETTINGS):
        figure = rates_chart(rows)
        boxes = [each.get_window_extent() for each in (*figure.texts, *figure.axes[0].lines[::2])]
    assert [box.count_overlaps(boxes) for box in boxes[: len(figure.texts)]] == [1] * 6
