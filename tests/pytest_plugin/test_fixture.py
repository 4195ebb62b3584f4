"""The fixture `turntap_recording`, in suites that pytest runs in a process of their own, with the real SDKs."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import pytest

from tests.support.replies import TAGGED_CALL, answering, chunk, encoded, sse
from tests.support.servers import ScriptedUpstream
from tests.support.sockets import free_port, response

pytestmark = pytest.mark.server

ROOT = Path(__file__).parents[2]
KEY = "sk-made-up-for-this-test-0123"
SUITE = """
import json, os, uuid
from contextlib import suppress
from urllib.request import urlopen

import pytest

pytestmark = [pytest.mark.usefixtures("turntap_recording"), pytest.mark.turntap(ignore="seed")]
CHANGED = "CHANGED" in os.environ
TOOL = {"type": "function", "function": {"name": "get_weather", "parameters": {"type": "object"}}}

def hello(text="Hi"):
    return {"model": "m", "messages": [{"role": "user", "content": text}]}

def post(body, route="/chat/completions"):
    with urlopen(os.environ["OPENAI_BASE_URL"] + route, json.dumps(body).encode()) as reply:
        return json.load(reply)

def test_sdks(turntap_recording):
    import ollama, openai
    assert turntap_recording.playing == turntap_recording.file.exists()
    seed = uuid.uuid4().int % 2**31
    with openai.OpenAI(organization="org-private") as client, ollama.Client() as native:
        assert client.chat.completions.create(**hello(), seed=seed).choices[0].message.content == "Sunny"
        stream = client.chat.completions.create(**hello(), stream=True)
        assert "".join(piece.choices[0].delta.content or "" for piece in stream) == "Sunny"
        assert native.chat(**hello(), options={"seed": seed}).message.content == "Sunny"

class TestSwallowing:
    @pytest.mark.xfail(reason="the model is wrong", strict=True)
    @pytest.mark.parametrize("name", ["../a b"])
    def test_errors(self, name):
        with suppress(OSError):
            post(hello("Bye" if CHANGED else "Hi"))
        assert False

@pytest.mark.turntap(channel="text", ignore=["user", "/v1/embeddings"])
def test_channel():
    for _ in range(2 if CHANGED else 1):
        with suppress(OSError):
            reply = post(hello() | {"tools": [TOOL], "user": os.environ["OPENAI_API_KEY"]})
            post({"input": "Hi"}, "/embeddings")
    assert reply["choices"][0]["message"]["tool_calls"][0]["function"]["name"] == "get_weather"

def test_bypassing():
    if not CHANGED:
        post(hello())

def test_always_bypassing():
    pass
"""
UNSAVED = """
import os
from contextlib import suppress

import pytest
from test_agent import hello, post

def test_failing(turntap_recording):
    post(hello())
    assert False

def test_embedding(turntap_recording):
    post({"input": "Hi"}, "/embeddings")

@pytest.mark.turntap(os.environ["DEAD"], timeout=30)
def test_dead_server(turntap_recording):
    with suppress(OSError):
        post(hello())

@pytest.mark.turntap(ignroe="seed")
def test_misspelt(turntap_recording):
    pass

def test_variables_are_restored():
    assert "OLLAMA_HOST" not in os.environ

def test_interrupted(turntap_recording):
    post(hello())
    raise KeyboardInterrupt
"""


class Outcomes(NamedTuple):
    status: int
    problems: dict[str, str]  # by test, of those that failed
    passed: set[str]


def answer(request, peer):
    body = json.loads(request.body)
    if "options" in body:
        reply = encoded({"model": "m", "message": {"role": "assistant", "content": "Sunny"}, "done": True})
    elif body.get("stream"):
        reply = sse(chunk(content="Sun"), chunk(content="ny"), chunk("stop"))
    elif b"get_weather" in request.body:
        reply = encoded(answering(TAGGED_CALL))
    else:
        reply = encoded(answering("Sunny"))
    if "gzip" in (request.header("accept-encoding") or ""):
        return peer.send(
            response(
                gzip.compress(reply), headers=["Content-Type: application/json", "Content-Encoding: gzip"]
            )
        )
    return peer.send(response(reply))


def run_pytest(folder, *arguments, **variables):
    """Run pytest with only the plugin that pyproject.toml declares, whatever is installed."""
    (plugin,) = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"][
        "pytest11"
    ].values()
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    options = ["-p", plugin, "--strict-markers", "--junitxml=out.xml", f"--basetemp={folder / 'tmp'}"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *arguments],
        cwd=folder,
        env=environment | variables,
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert "INTERNALERROR" not in done.stdout + done.stderr
    cases = [each for each in ElementTree.parse(folder / "out.xml").iter("testcase") if each.get("name")]
    problems = {
        case.get("name"): each.text for case in cases for each in case if each.tag in ("failure", "error")
    }
    return Outcomes(done.returncode, problems, {case.get("name") for case in cases} - set(problems))


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A suite after its first run. The upstream is gone by then."""
    folder = tmp_path_factory.mktemp("suite")
    (folder / "test_agent.py").write_text(SUITE)
    with ScriptedUpstream(answer) as upstream:
        (folder / "pytest.ini").write_text(f"[pytest]\nturntap_upstream = {upstream.url}\n")
        outcomes = run_pytest(folder, OPENAI_API_KEY=KEY)
    assert (outcomes.status, outcomes.problems) == (0, {})
    return folder


@pytest.fixture
def suite(recorded, tmp_path):
    return Path(
        shutil.copytree(recorded, tmp_path / "suite", ignore=shutil.ignore_patterns("tmp", "__pycache__"))
    )


def recordings(folder):
    return {
        str(path.relative_to(folder / "recordings")): path.read_text() for path in folder.rglob("*.jsonl")
    }


def test_a_suite_is_recorded_and_then_played_back(suite, cli):
    files = recordings(suite)
    assert len(files) == 5
    assert all(Path(name).parent.name == "test_agent" for name in files)
    assert not any(private in "".join(files.values()) for private in (KEY, "org-private", "base64"))
    assert cli("import", suite / "recordings/test_agent/test_sdks.jsonl").status == 0
    outcomes = run_pytest(suite, "--turntap-record=none")
    assert (outcomes.status, len(outcomes.passed)) == (0, 5)
    assert recordings(suite) == files

    (suite / "recordings/test_agent/test_sdks.jsonl").unlink()
    workers = ["-p", "xdist.plugin", "--numprocesses=1"]
    strict = "-Werror::pytest.PytestWarning"
    problems = run_pytest(suite, "--turntap-record=none", strict, *workers, CHANGED="1").problems
    assert "no request for a model" in problems["test_always_bypassing"]
    assert 'messages[0].content: it has "Hi", and this has "Bye"' in problems["test_errors[../a b]"]
    assert "recorded 1 time" in problems["test_channel"]
    assert "none of its recorded requests" in problems["test_bypassing"]
    assert "There is no recording" in problems["test_sdks"]


def test_what_cannot_be_played_back_is_not_saved(tmp_path):
    (tmp_path / "test_agent.py").write_text(SUITE)
    (tmp_path / "test_unsaved.py").write_text(UNSAVED)
    earlier = tmp_path / "recordings/test_unsaved/test_failing.jsonl"
    earlier.parent.mkdir(parents=True)
    earlier.write_text("as it was")
    with ScriptedUpstream(answer) as upstream:
        (tmp_path / "turntap.toml").write_text(f'default_upstream = "{upstream.url}"')
        outcomes = run_pytest(
            tmp_path, "test_unsaved.py", "--turntap-record=all", DEAD=f"http://127.0.0.1:{free_port()}"
        )
    assert (outcomes.status, len(upstream.requests)) == (pytest.ExitCode.INTERRUPTED, 3)
    assert recordings(tmp_path) == {"test_unsaved/test_failing.jsonl": "as it was"}
    assert "ignore=['/v1/embeddings']" in outcomes.problems["test_embedding"]
    assert "Nothing is listening" in outcomes.problems["test_dead_server"]
    assert "no setting ignroe" in outcomes.problems["test_misspelt"]
    assert "test_variables_are_restored" in outcomes.passed


def test_a_suite_without_the_fixture_loads_nothing_more(tmp_path):
    (tmp_path / "test_other.py").write_text("""
import sys

def test_modules():
    ours = {name for name in sys.modules if name.startswith("turntap.")}
    assert ours == {"turntap.errors", "turntap.version", "turntap.pytest_plugin"}
""")
    assert run_pytest(tmp_path).passed == {"test_modules"}
