"""Matrix files: every flag as a key, as users type it."""

import json
from pathlib import Path

import pytest
import typer

from tests.support.oracle import oracle
from tests.support.servers import ScriptedUpstream
from turntap.cli import sending
from turntap.cli.app import app
from turntap.errors import InputError
from turntap.replay.matrix_file import load_settings
from turntap.replay.plan import ReplaySettings
from turntap.replay.tasks.bench_settings import BenchSettings
from turntap.replay.tasks.sweep.catalogues import BUILT_IN_CASES, SweepSettings

COMMANDS = typer.main.get_command(app).commands
WITH_FILES = [name for name, command in COMMANDS.items() if any(p.name == "matrix" for p in command.params)]
# A value that is not the default, for each parameter that does not take 7.
VALUES = {
    "channel": "text",
    "stream": "on",
    "api": "chat",
    "position": "last",
    "judge": "tool",
    "ray": "auto",
    "outcome": "empty",
    "finding": "tools_dropped",
    "format_": "md",
    "interval": "bootstrap",
    "command": "agent",
}


class SettingsReadError(Exception):
    """Stops a command as soon as it has its settings."""


def load(text, schema=BenchSettings, **flags):
    file = Path("evals/m.toml")
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(text.encode())
    return load_settings(schema, file, flags)


@pytest.mark.parametrize("name", WITH_FILES)
def test_every_flag_and_argument_works_as_a_key(name, monkeypatch):
    def stop(*arguments):
        raise SettingsReadError(load_settings(*arguments))

    def settings(*words):
        with pytest.raises(SettingsReadError) as stopped:
            COMMANDS[name].main(list(words), standalone_mode=False)
        return stopped.value.args[0].model_dump(exclude={"matrix"})

    monkeypatch.setattr(sending, "load_settings", stop)
    default = settings()
    for parameter in (each for each in COMMANDS[name].params if each.name != "matrix"):
        flag, value = max(parameter.secondary_opts or parameter.opts, key=len), VALUES.get(parameter.name, 7)
        if parameter.param_type_name == "argument":
            words = [str(value)]
        else:
            words, value = ([flag], True) if parameter.is_flag else ([flag, str(value)], value)
        is_path = parameter.metavar == "FILE"
        Path("m.toml").write_text(
            f"{flag.removeprefix('--')} = {json.dumps(str(value) if is_path else value)}"
        )
        assert settings("--matrix", "m.toml") == settings(*words) != default, flag


@pytest.mark.parametrize(
    ("text", "field", "value"),
    [
        ("stream = true", "stream", ("on",)),
        ('stream = [false, "keep"]', "stream", ("off", "keep")),
        ("max_tokens = 9", "max_tokens", 9),
        ('repeat = "4"', "repeat", 4),
        ("as = 2024", "name", "2024"),
        ("identify = false", "identify", False),
        ("\ufefftemperature = 0.7\r\n\r\n", "temperature", 0.7),
        ('suite = "starter"', "suite", "starter"),
        ('suite = "q.json"', "suite", "evals/q.json"),
        ('provider = "home.py:Home"', "provider", "evals/home.py:Home"),
        ('provider = "home:Home"', "provider", "home:Home"),
        ('db = "/data/x.db"', "db", Path("/data/x.db")),
    ],
)
def test_a_key_is_read_as_users_type_it(text, field, value):
    assert getattr(load(text), field) == value


def test_flags_win_even_where_they_give_the_default_and_the_file_wins_over_the_environment(cli, monkeypatch):
    monkeypatch.setenv("TURNTAP_DB", "env.db")
    Path("m.toml").write_text('run = "r"\ndb = "file.db"')
    assert "file.db" in cli("replay", "--matrix", "m.toml").err
    assert "flag.db" in cli("replay", "--matrix", "m.toml", "--db", "flag.db").err
    flags = {"temperature": 0.0, "identify": True, "template": Path("t")}
    settings = load('temperature = 1\nidentify = false\ntemplate = "u"', **flags)
    assert {key: getattr(settings, key) for key in flags} == flags


def test_a_files_upstreams_replace_those_of_the_config_and_one_can_be_run_alone():
    Path("turntap.toml").write_text('[upstreams.a]\nurl = "http://127.0.0.1:1"\ntemplate = "old"')
    text = """model = ["a=x", "b=y"]
    upstreams.a = {url = "http://127.0.0.1:2", template = "t.jinja"}
    upstreams.b = {url = "http://127.0.0.1:3"}"""

    def arms(settings):
        return [
            (a.upstream.name, a.upstream.template, a.model) for a in settings.arms(settings.load_config())
        ]

    assert arms(load(text)) == [("a", Path("evals/t.jinja"), "x"), ("b", None, "y")]
    assert arms(load(text, to=["b"])) == [("b", None, "y")]
    with pytest.raises(InputError, match="names the upstream ollama"):
        arms(load('to = "vllm"\nmodel = "ollama=x"', to=["vllm"]))


@pytest.mark.parametrize(
    ("schema", "text", "message"),
    [
        (BenchSettings, "temprature = 1", "unknown key temprature. Did you mean temperature?"),
        (ReplaySettings, "sizes = 5", "unknown key sizes. The keys are this command's flags: to, channel,"),
        (BenchSettings, "temperature = [0, 1]", "temperature is wrong: give a number, not a list."),
        (BenchSettings, "temperature = nan", "temperature is wrong: give a finite number."),
        (BenchSettings, "repeat = 0", "repeat is wrong: give 1 or more."),
        (BenchSettings, "repeat = true", "repeat is wrong: give a number"),
        (BenchSettings, "repeat = 1.5", "repeat is wrong: give a whole number."),
        (BenchSettings, "model = 1.10", "put it in quotes."),
        (BenchSettings, 'stream = "yes"', "stream is wrong: give keep, on or off."),
        (BenchSettings, 'channel = "native,text"', "channel is wrong: "),
        (BenchSettings, "max-tokens = 1\nmax_tokens = 2", "max-tokens and max_tokens are the same key."),
        (BenchSettings, 'no-identify = "x"', "no-identify is wrong: give true or false."),
        (BenchSettings, 'matrix = "m.toml"', "cannot name another"),
        (BenchSettings, 'db = "a\\u0000b"', "db is wrong: it holds a NUL"),
        (BenchSettings, '[upstreams.a]\nurl = "http://h:1"\nrepeat = 2', "repeat stands below [upstreams.a]"),
        (BenchSettings, '[upstreams.llama.cpp]\nurl = "http://h:1"', 'Write [upstreams."llama.cpp"].'),
        (BenchSettings, '[upstreams.a]\nmodel = "m"', "upstreams.a.url is missing."),
        (BenchSettings, '[upstreams]\na = "http://h:1"', "upstreams.a is wrong: give a table"),
        (BenchSettings, "[bench]\nrepeat = 2", "unknown table [bench]. Remove that line"),
        (SweepSettings, 'outcome = "empty"', "applies only to replay."),
    ],
)
def test_a_mistake_is_named_in_plain_words(schema, text, message):
    with pytest.raises(InputError) as refused:
        load(text, schema)
    assert str(refused.value).startswith("evals/m.toml: ")
    assert message in str(refused.value)


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ('to =\u00a0"a"', "no-break space"),
        ("to = \u201ca\u201d", "curly quotes"),
        ("```toml", "Remove the ``` lines"),
        ("stream = True", "lower case"),
        ("to = ollama", "in quotes"),
        ("stream = true false", "Correct that line"),
    ],
)
def test_a_common_slip_in_toml_is_named(line, remedy):
    with pytest.raises(InputError, match=f"line 2.*{remedy}"):
        load(f"# caf\u00e9\u00a0\r\n{line}\r\n")


@pytest.mark.server
def test_a_file_alone_runs_a_bench_and_its_settings_reach_the_server(cli):
    Path("q.jsonl").write_text(BUILT_IN_CASES.read_text().splitlines()[0])
    with ScriptedUpstream(oracle()) as upstream:
        keys = (
            'suite = "q.jsonl"\nas = "b"\ntemperature = 0.7\nmax-tokens = 9\nidentify = false\ndb = "own.db"'
        )
        Path("m.toml").write_text(f'{keys}\n[upstreams.here]\nurl = "{upstream.url}"\nmodel = "m"')
        assert cli("bench", "--matrix", "m.toml").status == 0
    [body] = [json.loads(request.body) for request in upstream.requests]
    assert (body["model"], body["temperature"], body["max_tokens"]) == ("m", 0.7, 9)
    [case] = cli("score", "b", "--db", "own.db", "--format", "json").json["cases"]
    assert (case["arm"], case["passed"]) == ("here/m/native", True)
