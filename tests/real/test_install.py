"""The cache of scripts/stack.py and scripts/agents.py. Nothing is downloaded here."""

import pytest

from scripts import stack


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(stack.CACHE, "root", tmp_path / "cache")


def writing(name, *, interrupted=False):
    def build(folder):
        folder.mkdir()
        (folder / name).touch()
        if interrupted:
            raise KeyboardInterrupt

    return build


def contents(folder):
    return [path.name for path in folder.glob("[!.]*")]


def test_a_finished_install_is_kept_until_its_recipe_changes():
    stack.CACHE.installed("part", "1", writing("first"))
    assert contents(stack.CACHE.installed("part", "1", writing("second"))) == ["first"]
    assert contents(stack.CACHE.installed("part", "2", writing("third"))) == ["third"]


def test_an_interrupted_install_is_begun_again():
    with pytest.raises(KeyboardInterrupt):
        stack.CACHE.installed("part", "1", writing("half", interrupted=True))
    assert contents(stack.CACHE.installed("part", "1", writing("whole"))) == ["whole"]


def test_a_missing_micromamba_is_one_line(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match=r"^micromamba is not on the PATH\. Install it[^\n]*$"):
        stack.programs("ollama")
