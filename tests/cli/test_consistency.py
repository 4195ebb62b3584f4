"""The commands agree with one another in their flags, help, errors and formats."""

import csv
import io
import re
import shlex
from collections import defaultdict

import pytest

from tests.support.commands import COMMANDS, LISTING, formats, options
from turntap.render.listings import NO_TURNS
from turntap.store.store import prepare_database

MAIN_LISTS = {
    "report": "groups",
    "diagnose": "diagnoses",
    "compare": "comparisons",
    "score": "cases",
    "gate": "rows",
    "sweep": "curves",
    "probe": "probes",
}
RELATED_FLAGS = {
    "--to": {"--model", "--timeout", "--template", "--api-key-env", "--identify", "--config"},
    "--upstream": {"--port", "--run", "--timeout", "--channel", "--template", "--identify", "--config"},
    "--host": {"--port", "--token", "--no-token", "--allow-host"},
}
NOT_APPLICABLE = {"prompt": {"--template", "--identify"}}  # the server renders, and its stack must be known
every_command = pytest.mark.parametrize("name", COMMANDS)


def test_a_flag_has_one_metavar():
    metavars = defaultdict(set)
    for command in COMMANDS.values():
        for flag, option in options(command).items():
            metavars[flag].add(re.sub(r"\[.*\]", "", option.metavar or ""))
    assert {flag: found for flag, found in metavars.items() if len(found) > 1} == {}


@pytest.mark.parametrize("flag", ["--to", "--upstream", "--timeout", "--template", "--port", "--full"])
def test_a_shared_flag_begins_its_help_with_the_same_sentence(flag):
    helps = [options(command)[flag].help for command in COMMANDS.values() if flag in options(command)]
    assert len(helps) > 1
    assert len({each.partition(". ")[0].rstrip(".") for each in helps}) == 1


@every_command
def test_related_flags_come_together(name):
    flags = set(options(COMMANDS[name])) | NOT_APPLICABLE.get(name, set())
    assert {"--db"}.union(*(rest for flag, rest in RELATED_FLAGS.items() if flag in flags)) <= flags


@every_command
def test_each_option_names_its_value_and_says_whether_it_repeats(name):
    for flag, option in options(COMMANDS[name]).items():
        assert re.fullmatch(r"[A-Z].*\.( \[default: .*\])?", option.help), flag
        assert bool(option.metavar) != bool(option.is_flag), flag
        is_list = (option.metavar or "").endswith(",...")
        assert is_list or option.multiple == ("May be repeated." in option.help), flag


@every_command
def test_the_help_fits_and_has_an_example_that_parses(cli, name):
    lines = cli(name, "--help").out.splitlines()
    [example] = [line for line in lines if line.startswith("  Example: ")]
    assert all(len(line) <= 80 for line in lines if line != example)
    assert not re.search(r"<(str|int|list)|x[<>]=|[{}]", "\n".join(lines))
    _, program, its_name, *words = shlex.split(example.partition(" > ")[0])
    assert (program, its_name) == ("turntap", name)
    COMMANDS[name].make_context(name, words)  # raises at a flag or value that the command does not take


def test_each_server_has_its_own_default_port():
    ports = [options(each)["--port"].default for each in COMMANDS.values() if "--port" in options(each)]
    assert len(set(ports)) == len(ports) > 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("report --by colour", "--by is wrong: 'colour' is not one of"),
        ("serve --port 99999", "--port is wrong: Input should be less than or equal to 65535. See"),
        ("report --qqqq", "No such option: --qqqq. See `turntap report --help`."),
        ("report --db", "'--db' requires an argument. See `turntap"),
        ("show", "Missing argument 'TURN'. See `turntap show --help`."),
        ("reprot", "Did you mean 'report'"),
    ],
)
def test_wrong_usage_is_one_line(cli, words, message):
    result = cli(*words.split())
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


def test_no_arguments_print_the_help(cli):
    assert cli() == cli("--help")


@pytest.mark.parametrize("name", LISTING)
@pytest.mark.server
def test_the_formats_hold_the_same_items(cli, showcase, name):
    results = {form: cli(*showcase[name], "--format", form) for form in formats(COMMANDS[name])[:6]}
    assert list(results) == ["table", "markdown", "md", "json", "jsonl", "csv"]
    assert options(COMMANDS[name])["--format"].default == "table"
    assert {result.status for result in results.values()} == {1 if name == "gate" else 0}
    assert results["md"].out.count("\n") == results["markdown"].out.count("\n") > 1
    items = results["json"].json[MAIN_LISTS.get(name, name)]
    assert [list(each) for each in results["jsonl"].lines] == [list(each) for each in items]
    header, *rows = csv.reader(io.StringIO(results["csv"].out))
    assert {len(row) for row in rows} == {len(set(header))}
    assert len(rows) == (len(items[0]["steps"]) if name == "sweep" else len(items))


@pytest.mark.parametrize("name", ["runs", "turns", "report", "diagnose"])
@pytest.mark.server
def test_an_empty_database_gets_the_same_message_and_keeps_its_columns(cli, db, showcase, name):
    prepare_database(db)
    table, rows = cli(name), cli(name, "--format", "csv")
    assert (table.status, " ".join((table.out + table.err).split())) == (0, NO_TURNS)
    assert rows.err.strip() == NO_TURNS
    assert rows.out.splitlines() == cli(*showcase[name], "--format", "csv").out.splitlines()[:1]


@pytest.mark.parametrize("name", ["turns", "report", "compare"])
@pytest.mark.server
def test_an_outcome_has_one_colour_and_none_in_a_pipe(cli, showcase, monkeypatch, name):
    assert "\x1b" not in cli(*showcase[name]).out
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    shown = cli(*showcase[name]).out
    for outcome, colour in (("native_call", "32"), ("text_call", "36"), ("rejection", "31")):
        assert set(re.findall(rf"(?:\x1b\[(\d+)m)?(?:\d+ )?{outcome}", shown)) == {colour}
