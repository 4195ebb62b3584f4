from xml.etree import ElementTree

import matplotlib
import pytest
from turntap.render.charts.curves import curve_chart
from turntap.render.charts.material import Material
from turntap.render.charts.outcomes import outcomes_chart
from turntap.render.charts.rates import rates_chart
from turntap.render.charts.rows import Name

from tests.support.analysis import build_report
from tests.support.turns import episodes, turn
from turntap.analysis import GroupBy
from turntap.analysis.sweep.curves import Curve
from turntap.analysis.sweep.limit import find_limit
from turntap.analysis.sweep.steps import SweepRequest, build_steps
from turntap.classify.verdict import Outcome
from turntap.render.charts import images
from turntap.render.charts.images import draw
from turntap.render.charts.style import SETTINGS, wrapped


def rows_of(turns):
    return [(Name("", group.name), group) for group in build_report(turns, by=[GroupBy.MODEL]).groups]


def models(*names):
    return Material(build_report([turn(model=name) for name in names], by=[GroupBy.MODEL]))


def texts(image):
    return [each.text for each in ElementTree.fromstring(image.content).findall(".//{*}text")]


def test_a_real_zero_is_a_point_and_a_refusal_is_not():
    rows = rows_of(
        [
            turn("rejection", model="refused"),
            turn("timeout", model="slow"),
            turn("no_call", model="blind", findings=["tools_dropped"]),
            turn("no_call", model="chat", offered=False),
            turn("no_call", model="prose"),
            *episodes([(1, 1), (1, 2)], model="fair"),
        ]
    )
    fidelity, validity = rates_chart(rows).axes
    reasons = [f"not measured: {why}" for why in ("refused", "no answer", "tools dropped", "no tools")]
    assert [each.get_text() for each in fidelity.texts] == [*reasons, "0%", "75%"]
    assert [each.get_text() for each in validity.texts] == [*reasons, "not measured: no calls", "100%"]
    prose, fair = (group.fidelity for _, group in rows[-2:])
    drawn = [list(line.get_xdata()) for line in fidelity.lines]
    assert drawn == [[0, prose.ci_high], [0], [fair.ci_low, fair.ci_high], [0.75]]


def test_a_bar_is_its_outcomes_end_to_end():
    figure = outcomes_chart(rows_of([turn(), turn("rejection"), turn("no_call"), turn()]))
    assert [(bar.get_x(), bar.get_width()) for bar in figure.axes[0].patches] == [
        (0, 0.5),
        (0.5, 0.25),
        (0.75, 0.25),
    ]
    assert [each.get_text() for each in figure.legends[0].texts] == ["native_call", "no_call", "rejection"]


def test_every_outcome_has_a_colour_of_its_own():
    bars = outcomes_chart(rows_of(map(turn, Outcome))).axes[0].patches
    assert len({bar.get_facecolor() for bar in bars}) == len(Outcome)


def test_a_curve_has_a_gap_where_nothing_was_served():
    failures = {5: None, 10: "context_overflow"}
    steps = build_steps(
        [SweepRequest(size, "c", 1, why, True, True, 0.5, None) for size, why in failures.items()]
    )
    axes = {"description_length": 0, "name_length": 0, "position": "first"}
    curve = Curve(name="n", arm="a", cases=1, draws=1, steps=steps, limit=find_limit(steps, 0.75), **axes)
    rates, _, tokens = curve_chart(curve, 0.75).axes
    lines = {line.get_label(): list(line.get_ydata()) for line in rates.lines}
    assert lines["right tool, of those served"] == pytest.approx([1, float("nan")], nan_ok=True)
    assert lines["not served"] == [0, 1]
    assert [each.get_text() for each in tokens.texts] == ["not measured"]


def test_names_stay_text():
    names = [r"$\frac{a$", "$x^2$", "</text><script>", "_hidden", "通义千问"]
    drawn = draw(models(*names, "a\x00\uffff\ud800"), "svg")
    assert drawn.notes == []
    for image in drawn.images:
        assert {*names, r"a\x00\uffff\ud800"} <= set(texts(image))


@pytest.mark.parametrize(("form", "magic"), [("svg", b"<?xml"), ("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_the_bytes_depend_on_neither_the_date_nor_the_users_settings(form, magic, monkeypatch):
    first = draw(models("通义"), form)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1")
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "red"}):
        assert draw(models("通义"), form) == first
    assert first.images[0].content.startswith(magic)
    assert len(first.notes) == (form != "svg")  # the missing glyphs, told once


def test_many_groups_go_on_in_more_figures_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(images, "MOST_ROWS", 2)
    monkeypatch.setattr(images, "MOST_FIGURES", 2)
    drawn = draw(models(*"abcdef"), "svg")
    assert [(each.name, "".join(sorted(set(texts(each)) & set("abcdef")))) for each in drawn.images] == [
        ("rates", "ab"),
        ("rates-2", "cd"),
        ("outcomes", "ab"),
        ("outcomes-2", "cd"),
    ]
    assert drawn.notes[0].startswith("Only 2 of the 3 figures of rates are drawn.")


@pytest.mark.parametrize("length", [200, 5000])
def test_a_long_name_keeps_both_ends(length):
    lines = wrapped("start" + "x" * length + "Q4_K_M", 30).split("\n")
    assert (len(lines), max(map(len, lines)), lines[0][:5], lines[-1][-6:]) == (3, 30, "start", "Q4_K_M")


def test_long_names_overlap_nothing():
    group = rows_of([turn()])[0][1]
    rows = [(Name(f"{n // 2}" + "heading " * 40, letter * 200), group) for n, letter in enumerate("WiM@")]
    with matplotlib.rc_context(SETTINGS):
        figure = rates_chart(rows)
        boxes = [each.get_window_extent() for each in (*figure.texts, *figure.axes[0].lines[::2])]
    assert [box.count_overlaps(boxes) for box in boxes[: len(figure.texts)]] == [1] * 6
