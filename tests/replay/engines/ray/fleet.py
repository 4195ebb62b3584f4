"""Two nodes with a scripted stack each, a head with none, and one more stack for the local engine."""

import json

from tests.replay.engines.ray.nodes import LOOPBACK
from tests.support.recordings import record
from tests.support.replies import TAGGED_CALL, answering, asking, encoded, exchange, tool_call, user
from tests.support.servers import Process, ScriptedUpstream
from tests.support.sockets import free_port, response
from turntap.index.open_store import open_store

KEY = "sk-only-the-nodes-know-it"
TEMPLATE = "{{ tools | tojson }}{% for message in messages %}{{ message.content }}{% endfor %}"


def answer(request, peer):
    """Answer as llama.cpp might. The reply depends on the request alone."""
    body = json.loads(request.body or "{}")
    if request.path.startswith("/props"):
        reply = {
            "build_info": "b1-test",
            "chat_template": TEMPLATE,
            "default_generation_settings": {"n_ctx": 4096},
        }
    elif "prompt" in body:
        reply = {"choices": [{"index": 0, "text": TAGGED_CALL, "finish_reason": "stop"}]}
    elif not is_turn(request):
        return peer.send(response(b"{}", "404 Not Found"))
    elif len(body["messages"]) % 3 == 0:
        reply = answering("It rains.")
    else:
        reply = answering(None, tool_call()) if "tools" in body else answering(TAGGED_CALL)
    return peer.send(response(encoded(reply)))


def is_turn(request):
    return request.path.endswith("/completions")


def record_episodes(db, count, length):
    """Record episodes whose turns interleave, as those of agents that ran side by side."""
    histories, turns = [[] for _ in range(count)], []
    for step in range(length):
        for number, history in enumerate(histories):
            history.append(user(f"Episode {number}, step {step}"))
            turns.append(exchange(asking(*history), answering("Go on."), episode_label=f"e{number}"))
            history.append({"role": "assistant", "content": "Go on."})
    return record(db, *turns)


def episode_and_step(request):
    """Return the episode and step of a request from `record_episodes`."""
    words = json.loads(request.body)["messages"][-1]["content"].replace(",", "").split()
    return int(words[1]), int(words[3])


def load_exchanges(db, turns):
    with open_store(db, print) as store:
        return [store.exchange(turn["id"]) for turn in turns]


class Fleet:
    """Both nodes name a stack of their own for `url`. Only the first has one for `half_dead`."""

    def __init__(self, cluster, closing):
        self.cluster = cluster
        self.own, *self.stacks = (closing.enter_context(ScriptedUpstream()) for _ in range(3))
        self.url, self.half_dead = self.own.url, f"http://127.0.0.1:{free_port()}"
        self.nodes = [None, None]
        self._commands = []

    def reset(self):
        """Clear the stacks, and start any node that a test has killed."""
        for stack in (self.own, *self.stacks):
            stack.hang_up()
            stack.handler, stack.requests = answer, []
        for node in [self._start(at) for at, node in enumerate(self.nodes) if not (node and node.alive)]:
            node.wait_until_up()

    def _start(self, at):
        names = [f"{self.url}/v1", self.half_dead][: 2 - at]
        addresses = " ".join(f"{name}={self.stacks[at].url}" for name in names)
        self.nodes[at] = self.cluster.add(TURNTAP_NODE_UPSTREAMS=addresses, NODE_KEY=KEY)
        return self.nodes[at]

    def script(self, handler):
        for stack in (self.own, *self.stacks):
            stack.handler = handler

    def turns_received(self, at):
        return [request for request in self.stacks[at].requests if is_turn(request)]

    def start(self, *arguments, env=None):
        """Start the command with --ray, in a process of its own, as Ray takes one over."""
        command = Process(*arguments, "--ray", self.cluster.head.address, env=LOOPBACK | (env or {}))
        self._commands.append(command)
        return command

    def run(self, *arguments, status=0, env=None):
        """Run the command, and return the lines that it printed."""
        command = self.start(*arguments, env=env)
        assert command.wait() == status, command.output
        return command.output.splitlines()

    def end_commands(self):
        while self._commands:
            self._commands.pop().kill()
