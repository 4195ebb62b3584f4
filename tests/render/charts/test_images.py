"""Saving charts as images."""

from xml.etree import ElementTree

import matplotlib
import pytest

from tests.support.analysis import build_report
from tests.support.turns import turn
from turntap.analysis import GroupBy
from turntap.render.charts import images
from turntap.render.charts.data import ChartData
from turntap.render.charts.images import draw_charts


def data_for_models(*names):
    return ChartData(build_report([turn(model=name) for name in names], by=[GroupBy.MODEL]))


def svg_texts(image):
    return [each.text for each in ElementTree.fromstring(image.content).findall(".//{*}text")]


def test_markup_in_names_is_drawn_as_plain_text():
    names = [r"$\frac{a$", "$x^2$", "</text><script>", "_hidden", "通义千问"]
    drawn = draw_charts(data_for_models(*names, "a\x00\uffff\ud800"), "svg")
    assert drawn.notes == []
    for image in drawn.images:
        assert {*names, r"a\x00\uffff\ud800"} <= set(svg_texts(image))


@pytest.mark.parametrize(("form", "magic"), [("svg", b"<?xml"), ("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_the_bytes_depend_on_neither_the_date_nor_the_users_settings(form, magic, monkeypatch):
    first = draw_charts(data_for_models("通义"), form)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1")
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "red"}):
        assert draw_charts(data_for_models("通义"), form) == first
    assert first.images[0].content.startswith(magic)
    assert len(first.notes) == (form != "svg")  # the missing glyphs, reported once


def test_many_groups_continue_in_more_charts_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(images, "MAX_ROWS", 2)
    monkeypatch.setattr(images, "MAX_CHARTS", 2)
    drawn = draw_charts(data_for_models(*"abcdef"), "svg")
    assert [(each.name, "".join(sorted(set(svg_texts(each)) & set("abcdef")))) for each in drawn.images] == [
        ("rates", "ab"),
        ("rates-2", "cd"),
        ("outcomes", "ab"),
        ("outcomes-2", "cd"),
    ]
    assert drawn.notes[0].startswith("Only 2 of the 3 charts of rates are drawn.")
