"""A rule that Ollama removes from a schema: its diagnosis, its proof and its fix. llama.cpp keeps the same rule."""

import pytest

from tests.real.weather import GRANITE, GRANITE_WITH_TOOLS
from tests.support import sdks
from tests.support.servers import serving

pytestmark = pytest.mark.stacks

PATTERN = "tools[0].function.parameters.properties.city.pattern"


def ask_weather(upstream, db, model, run, **city):
    schema = {"type": "string", "pattern": "^[A-Z]+$", **city}
    parameters = {"type": "object", "properties": {"city": schema}, "required": ["city"]}
    function = {"name": "get_weather", "description": "Get the weather.", "parameters": parameters}
    body = {
        "model": model,
        "messages": [{"role": "user", "content": "What is the weather in Paris?"}],
        "tools": [{"type": "function", "function": function}],
        "temperature": 0,
        "max_tokens": 48,
    }
    with serving(upstream, db, "--run", run, identify=True) as proxy:
        sdks.chat(proxy.url, body)


def diagnoses(cli, *arguments):
    return cli("diagnose", *arguments, "--format", "json").json["diagnoses"]


def test_ollama_is_blamed_and_the_printed_fix_works(granite_ollama, db, cli, turns):
    ask_weather(granite_ollama, db, GRANITE_WITH_TOOLS, "before")
    (guess,) = diagnoses(cli)
    assert (guess["reason"], guess["blame"], guess["where"]) == ("schema_keyword_dropped", "stack", PATTERN)
    assert guess["guess"] and "in the argument's description" in guess["fix"]

    assert cli("prompt", guess["examples"][0]).status == 0
    (certain,) = diagnoses(cli)
    assert (certain["guess"], certain["blame"], certain["where"]) == (False, "stack", PATTERN)
    cli("export", "before", "--output", "before.jsonl")
    cli("import", "before.jsonl", "--db", "copy.db")
    assert diagnoses(cli, "--db", "copy.db") == [certain]

    rule = "Must be in upper case only, such as LONDON or PARIS."
    ask_weather(granite_ollama, db, GRANITE_WITH_TOOLS, "after", description=rule)
    assert [turn["valid"] for turn in turns("after")] == [True]
    assert diagnoses(cli, "after") == []


def test_llama_cpp_shows_the_rule_and_is_not_blamed(granite_llama_cpp, db, cli, turns):
    ask_weather(granite_llama_cpp, db, GRANITE, "only")
    (before,) = turns()
    assert cli("prompt", before["id"], "--format", "json").json["lost"] == []
    assert turns() == [before] and before["calls"]
    assert before["findings"] == [] and before["blame"] != "stack"


def test_probe_tells_the_two_apart(granite_ollama, granite_llama_cpp, cli):
    checks = ("tools_reach_prompt", "calls_survive", "tool_result_survives", "schema_keywords_survive")
    for upstream, model in ((granite_ollama, GRANITE_WITH_TOOLS), (granite_llama_cpp, GRANITE)):
        (row,) = cli("probe", upstream, "--model", model, "--max-tokens", 1, "--format", "json").json[
            "probes"
        ]
        assert [row[name] for name in checks] == [True, True, True, upstream == granite_llama_cpp], row
