"""The steps of configs/ci-gate.yml, run as scripts in a git repository, with the real turntap."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.replies import answering, encoded
from tests.support.servers import ScriptedUpstream
from tests.support.sockets import response
from tests.support.workflow import run_job

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.server

# In place of Ollama: `create` notes a Modelfile, and `serve` makes a call if that has tools in its template.
OLLAMA = """
import http.server, json, os, pathlib, shutil, sys
built = pathlib.Path(os.environ["OLLAMA_MODELS"])
if sys.argv[1] == "create":
    shutil.copy(sys.argv[4], built / sys.argv[2])
    sys.exit()

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "messages" not in request:
            return self.send_error(404)
        message = {"role": "assistant", "content": "I cannot do that."}
        if ".Tools" in (built / request["model"]).read_text() and request["messages"][-1]["role"] == "user":
            call = {"name": request["tools"][0]["function"]["name"], "arguments": "{}"}
            message = {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": call}]}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode())

host, port = os.environ["OLLAMA_HOST"].split(":")
http.server.HTTPServer((host, int(port)), Handler).serve_forever()
"""


def git(*words):
    user = ["-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(
        ["git", *user, *words], cwd="repo", capture_output=True, text=True, check=True
    ).stdout


def commit(files):
    for name, text in files.items():
        Path("repo", name).parent.mkdir(exist_ok=True)
        Path("repo", name).write_text(text)
    git("add", *files)
    git("commit", "-m", "A change")
    return git("rev-parse", "HEAD").strip()


@pytest.fixture
def job(tmp_path):
    """Runs the job on the repository's last commit, as a pull request against `base`."""
    for folder in ("repo", "bin", "models"):
        (tmp_path / folder).mkdir()
    git("init")
    programs = {"ollama": OLLAMA, "turntap": "from turntap.__main__ import main\nmain()"}
    for name, source in programs.items():
        (tmp_path / "bin" / name).write_text(f"#!{sys.executable}\n{source}")
        (tmp_path / "bin" / name).chmod(0o755)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        own_host = f"127.0.0.1:{free.getsockname()[1]}"

    def run(base, host=own_host):
        shutil.rmtree("repo/gate-results", ignore_errors=True)  # as a checkout does
        environment = {
            "PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT),
            "OLLAMA_MODELS": str(tmp_path / "models"),
            "OLLAMA_HOST": host,
        }
        workflow = (ROOT / "configs/ci-gate.yml").read_text()
        return run_job(workflow, tmp_path / "repo", {"github.event.pull_request.base.sha": base}, environment)

    run.port = int(own_host.partition(":")[2])
    return run


def base_files(reference):
    manifest = "[floors]\nrelevance = 100\n"
    return {
        "Modelfile": "TEMPLATE {{ .Tools }}",
        "evals/reference.json": reference,
        "evals/gate.toml": manifest,
    }


def test_a_change_that_breaks_the_model_fails_even_if_it_edits_the_gate(job, cli):
    with ScriptedUpstream(lambda _, peer: peer.send(response(encoded(answering("No."))))) as upstream:
        cli("bench", "starter", "--to", upstream.url, "--model", "m", "--no-identify", "--as", "today")
    assert cli("gate", "today", "--save-reference", "today.json").status == 0
    base = commit(base_files(Path("today.json").read_text()))

    commit({"README": "A harmless change."})
    harmless = job(base)
    assert (harmless.failed_step, harmless.summary[:13]) == (None, "## Gate: pass"), harmless.log

    commit(
        {"Modelfile": "TEMPLATE", "evals/gate.toml": "[floors]\nscore = 0\n", "evals/reference.json": "{}"}
    )
    broken = job(base)
    assert (broken.failed_step, "below the floor of 100" in broken.summary) == ("Gate", True), broken.log
    Path("downloaded").mkdir()
    for file in filter(Path.is_file, broken.uploaded):
        shutil.copy(file, "downloaded")
    assert ElementTree.parse("downloaded/gate.xml").getroot().get("failures") == "1"
    assert len(cli("score", "candidate", "--db", "downloaded/turntap.db", "--format", "jsonl").lines) == 37
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", job.port))


def test_a_server_that_the_job_did_not_start_is_not_tested(job):
    with ScriptedUpstream() as stale:
        result = job(commit(base_files("{}")), host=stale.url.removeprefix("http://"))
    assert (result.failed_step, "Another server is on" in result.log) == ("Start what the change built", True)
    assert "SERVER_PID" not in result.variables


def test_a_reference_that_only_the_change_has_is_not_used(job):
    base = commit({"README": "Nothing yet."})
    commit(base_files("{}"))
    assert job(base).failed_step.startswith("Take the reference")
