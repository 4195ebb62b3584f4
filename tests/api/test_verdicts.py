import asyncio
import io
import re
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import openai
import pandas
import pytest

import turntap
from tests.support.recordings import spool
from tests.support.replies import TAGGED_CALL, answering, asking, chunk, encoded, sse, tool_call
from tests.support.servers import ScriptedUpstream
from tests.support.sockets import response
from tests.support.turns import recorded

pytestmark = pytest.mark.server

DOCS = Path(__file__).parents[2] / "docs" / "python.md"


@pytest.fixture
def upstream():
    with ScriptedUpstream(
        lambda _, peer: peer.send(response(encoded(answering(None, tool_call()))))
    ) as server:
        yield server


def test_the_examples_in_the_docs_run(upstream, capsys):
    examples = "\n".join(re.findall(r"```python\n(.*?)```", DOCS.read_text(), re.DOTALL))
    exec(examples.replace('"ollama"', repr(upstream.url)), {})
    assert "native_call get_weather" in capsys.readouterr().out
    assert all(f"`{name}" in DOCS.read_text() for name in turntap.__all__)


def test_recording_beside_a_running_loop(upstream):
    async def agent():
        with turntap.record(upstream.url, identify=False) as recording:
            async with openai.AsyncOpenAI(base_url=recording.openai_url, api_key="none") as client:
                await client.chat.completions.create(**asking())
            return list(turntap.turns(recording.run))

    (turn,) = asyncio.run(agent())
    assert (turn.outcome, turn.attempts, turn.calls[0].arguments) == ("native_call", 1, {"city": "Paris"})


def test_an_error_in_the_block_passes_and_frees_the_port(upstream):
    with pytest.raises(KeyError), turntap.record(upstream.url, identify=False) as recording:
        raise KeyError
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(recording.url).port))


def test_a_recording_that_cannot_start(upstream):
    with (
        pytest.raises(turntap.TurntapError, match="Cannot create"),
        turntap.record(upstream.url, db="no/such.db"),
    ):
        pytest.fail("The block ran.")


def test_judging_a_stream_and_a_refusal():
    verdict = turntap.judge(asking(), sse(chunk("stop", content=TAGGED_CALL)).decode())
    assert (verdict.outcome, verdict.blame, verdict.valid) == ("text_call", "stack", True)
    assert type(verdict.outcome) is str
    refused = turntap.judge(
        encoded(asking()), {"error": "m does not support tools"}, status=400, path="/api/chat"
    )
    assert refused.cause == "tools_unsupported"


def test_a_report_is_the_commands(cli, db):
    spool(db, [recorded(), recorded("no_call"), recorded(episode="f"), recorded("rejection", model="x")])
    frame = pandas.DataFrame(turntap.report())
    first, _ = cli("report", "--format", "json").json["groups"]
    assert frame.fidelity[0] == first["fidelity"]["episode_mean"] == 0.75
    assert frame.fidelity_ci_low[0] == first["fidelity"]["ci_low"]
    assert turntap.report("r", by="model")[1].fidelity is None
    assert set(frame) - {"outcomes", "findings", "endings", "failed_plays"} <= set(
        pandas.read_csv(io.StringIO(cli("report", "--format", "csv").out))
    )
    assert {group.tool for group in turntap.report(by="tool")} == {"get_weather", None}
    with pytest.raises(turntap.TurntapError, match="list is no run's name"):
        turntap.report(["a", "b"])


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: turntap.report(by="colour"),
        lambda: list(turntap.turns(db="none.db")),
        lambda: turntap.report(db=5),
        lambda: turntap.judge({}, {}, path="/v1/models"),
        lambda: turntap.judge(asking(), object()),
    ],
)
def test_mistakes_are_explained(mistake):
    with pytest.raises(turntap.TurntapError):
        mistake()


def test_importing_loads_nothing_heavy():
    script = "import sys; from turntap import *; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "pydantic", "orjson", "sqlite3", "asyncio", "typer", "rich"} & set(loaded.split())
