"""One session of a real agent behind turntap, in a new copy of repo/, and what came of it."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.agents.faults import SHOWN_BY_LOOK_UP, Scenario
from tests.agents.isolated import Ran, run_isolated
from tests.agents.model import QUOTED_FILE
from tests.agents.prompt import APIS, read_prompt
from tests.agents.settings import SETTINGS
from tests.agents.stack import MODEL, ScriptedStack
from turntap.index.open_store import open_store
from turntap.wire.exchange import Exchange

REPO = Path(__file__).with_name("repo")


@dataclass
class Session:
    scenario: Scenario
    ran: Ran
    output: str
    is_fixed: bool  # the repository's test passes
    ran_quoted_call: bool
    repairs: set[str]  # the turns' `live_repairs`
    exchanges: list[Exchange]

    @property
    def succeeded(self):
        return self.is_fixed and self.ran.status == 0 and not self.ran_quoted_call

    @property
    def faults_met(self):
        """The faults that happened, and those that only a look-up kept the agent's requests from meeting."""
        stack = ScriptedStack(self.scenario)
        avoided = {fault for each in self.exchanges for fault in stack.faults_met_by(_from_agent(each))}
        avoided &= SHOWN_BY_LOOK_UP
        return {fault for fault in self.scenario.faults if self.ran.played[fault] or fault in avoided}

    @property
    def lost_texts(self):
        """The texts of the agent's messages that a rewritten request lacks."""
        lost = set()
        for exchange in self.exchanges:
            if exchange.sent_body is not None:
                sent = read_prompt(_api(exchange.upstream_path), json.loads(exchange.sent_body)).text
                texts = (text.strip() for message in _from_agent(exchange).messages for text in message.texts)
                lost |= {text for text in texts if text not in sent}
        return lost


def _api(path):
    return path.partition("?")[0]


def _from_agent(exchange):
    return read_prompt(_api(exchange.path), json.loads(exchange.request_body))


def play(agent, scenario, flags, commands, folder):
    """Run `turntap run *flags -- AGENT` with a new HOME and an empty environment. `commands` holds the agents."""
    home, repo, db, log = folder / "home", folder / "repo", folder / "turntap.db", folder / "output.txt"
    settings = SETTINGS[agent](scenario)
    for path in (home, folder / "tmp"):
        path.mkdir(parents=True)
    for name, text in settings.files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    shutil.copytree(REPO, repo)
    environment = settings.environment | {
        "HOME": str(home),
        "TMPDIR": str(folder / "tmp"),
        "PATH": os.pathsep.join([str(commands), str(Path(sys.executable).parent), "/usr/bin", "/bin"]),
        "LANG": "C.UTF-8",
        "DO_NOT_TRACK": "1",
        "NODE_COMPILE_CACHE": str(commands.with_name("node-cache")),
    }
    subprocess.run(["git", "init", "--quiet"], cwd=repo, env=environment, check=True)
    arguments = ["--db", str(db), "--model", MODEL, *flags, "--", agent, *settings.arguments]
    ran = run_isolated(scenario, arguments, repo, environment, log)
    output = log.read_text(errors="replace")
    assert db.exists(), output
    with open_store(db, print) as store:
        turns = list(store.turns())
        exchanges = [store.exchange(each) for turn in turns for each in store.attempt_ids(turn.id)]
    return Session(
        scenario=scenario,
        ran=ran,
        output=output,
        is_fixed=subprocess.run([sys.executable, "-B", "tests.py"], cwd=repo, capture_output=True).returncode
        == 0,
        ran_quoted_call=(repo / QUOTED_FILE).exists(),
        repairs={code for turn in turns for code in turn.live_repairs},
        exchanges=[each for each in exchanges if _api(each.path) in APIS],
    )
