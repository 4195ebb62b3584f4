"""Scripts depend on the flags, fields and columns in contract/. Add to those files, and take nothing out."""

from collections import defaultdict
from pathlib import Path

import pytest
import typer

from tests.support.commands import COMMANDS, LISTING, formats, options
from turntap.cli.app import app

PINNED = Path(__file__).parent / "contract"
KINDS = {str: "text", int: "number", float: "number", bool: "bool", list: "list", dict: "object"}
KEYED_BY_DATA = {"arguments", "request", "labels", "failed_references"}
KEYED_BY_CODE = {
    "causes",
    "limits",
    "findings",
    "finding_evidence",
    "finding_reasons",
    "symptoms",
    "faults",
    "failures",
    "repairs",
    "live_repairs",
    "unanswered",
    "differences",
}


def assert_pinned(name, found):
    """Compare `found`, a set of words for each subject, with the file that has a line for each subject."""
    text = "".join(f"{subject}: {' '.join(sorted(words))}\n" for subject, words in sorted(found.items()))
    Path(name).write_text(text)
    lines = (line.split(": ") for line in (PINNED / name).read_text().splitlines())
    pinned = {(subject, word) for subject, words in lines for word in words.split()}
    now = {(subject, word) for subject, words in found.items() for word in words}
    keys = {(subject, word.partition("=")[0]) for subject, word in now}
    assert sorted(pinned - now - keys) == [], "These are public, and must stay."
    assert sorted(now - pinned) == [], (
        f"If these can be kept for good, copy {Path(name).absolute()} to {PINNED}."
    )


def gather_shapes(path, value, shapes):
    """Add each field and its kinds, under the path of its object. Any field may also be null."""
    name = path.rpartition(".")[2]
    if isinstance(value, list):
        for item in value:
            gather_shapes(f"{path}[]", item, shapes)
    elif isinstance(value, dict) and name not in KEYED_BY_DATA:
        for key, each in value.items():
            key = "*" if name in KEYED_BY_CODE else key
            shapes[path].setdefault(key, set()).update([] if each is None else [KINDS[type(each)]])
            gather_shapes(f"{path}.{key}", each, shapes)


def test_no_flag_is_removed():
    found = {"turntap": set(options(typer.main.get_command(app)))}
    for name, command in COMMANDS.items():
        words = {flag for each in options(command).values() for flag in (*each.opts, *each.secondary_opts)}
        words |= {f"${each.envvar}" for each in command.params if each.envvar}
        found[name] = words | set(command.collect_usage_pieces(None)[1:])
        if "--format" in words:
            found[f"{name} --format"] = set(formats(command))
    assert_pinned("flags.txt", found)


@pytest.mark.server
def test_no_json_field_is_removed(cli, showcase):
    shapes = defaultdict(dict)
    for words in showcase.values():
        gather_shapes(words[0], cli(*words, "--format", "json").json, shapes)
    found = {
        path: {word for key, kinds in fields.items() for word in [f"{key}={kind}" for kind in kinds] or [key]}
        for path, fields in shapes.items()
    }
    assert_pinned("json.txt", found)


@pytest.mark.server
def test_no_csv_column_is_removed(cli, showcase):
    headers = {name: cli(*showcase[name], "--format", "csv").out.partition("\n")[0] for name in LISTING}
    assert_pinned("csv.txt", {name: set(header.split(",")) for name, header in headers.items()})


@pytest.mark.server
def test_the_columns_of_the_first_release_keep_their_places(cli, showcase):
    from pyarrow.parquet import read_table

    for line in (PINNED / "first_columns.txt").read_text().splitlines():
        name, released = line.split(": ")
        if name == "parquet":
            cli("export", "source", "--output", "out.parquet", *showcase["runs"][-2:])
            header = ",".join(read_table("out.parquet/turns").column_names)
        else:
            header = cli(*showcase[name], "--format", "csv").out.partition("\n")[0]
        assert f"{header},".startswith(f"{released},"), name
