"""A scripted server that answers as Ollama does, renders prompts, and loses from them what a test tells it to."""

import asyncio
import json
import time
from dataclasses import dataclass, field

from tests.support.replies import answering, encoded, exchange
from tests.support.sockets import ask, request, response
from turntap.stacks import registry
from turntap.stacks.metadata_client import MetadataClient
from turntap.stacks.upstream import parse_url
from turntap.store.recorder import Recorder, new_id
from turntap.store.store import prepare_database

KEPT = ("type", "description", "enum")


@dataclass
class RenderingOllama:
    """A handler for `ScriptedUpstream`. Three characters count as a token."""

    reply: object = field(default_factory=lambda: lambda body: answering("Sunny."))
    version: str = "0.24.0"
    template: str = "{{ .Tools }}"
    context: int | None = 4096  # None: the model is not loaded, and gets 4,096
    keeps_keywords: bool = False
    leaves_out: tuple = ()  # roles, "tools", "calls" or "reasoning"
    counts_tokens: bool = True
    renderings: int = 0

    def __call__(self, asked, peer):
        body = json.loads(asked.body or "{}")
        loaded = [{"name": name, "context_length": self.context} for name in ("m", "other")]
        known = {
            "/v1/models": {"data": [{"id": "m", "owned_by": "library"}]},
            "/api/version": {"version": self.version},
            "/api/show": {"template": self.template, "capabilities": ["tools"]},
            "/api/ps": {"models": loaded if self.context else []},
        }
        peer.send(response(encoded(known.get(asked.path) or self._chat(body))))

    def _chat(self, body):
        prompt = self._render(body)
        if body.get("_debug_render_only"):
            self.renderings += 1
            return {"_debug_info": {"rendered_template": prompt}}
        tokens = min(len(prompt) // 3, self.context or 4096)
        usage = {"prompt_tokens": tokens, "completion_tokens": 21} if self.counts_tokens else None
        return self.reply(body) | {"usage": usage}

    def _render(self, body):
        tools = [] if "tools" in self.leaves_out else map(self._filter, body.get("tools", ()))
        head, messages = "\n".join(map(json.dumps, tools)), list(map(self._message, body["messages"]))
        while len(messages) > 1 and len(head + "".join(messages)) // 3 > (self.context or 4096):
            del messages[0]
        return head + "".join(messages)

    def _message(self, message):
        if message["role"] in self.leaves_out:
            return ""
        calls = [] if "calls" in self.leaves_out else message.get("tool_calls", ())
        reasoning = "" if "reasoning" in self.leaves_out else message.get("reasoning", "")
        written = "".join(f"\n{call['function']['name']} {call['function']['arguments']}" for call in calls)
        return f"\n<{message['role']}>\n{reasoning}\n{message.get('content') or ''}{written}"

    def _filter(self, tool):
        if self.keeps_keywords:
            return tool
        schema = tool["function"]["parameters"]
        arguments = schema["properties"].items()
        kept = {name: {key: each[key] for key in each if key in KEPT} for name, each in arguments}
        return tool | {"function": tool["function"] | {"parameters": schema | {"properties": kept}}}


def record_sent(db, upstream, *bodies, run="source", identify=True):
    """Send chat requests to a scripted server, and record them as the proxy would. That is quicker to start."""
    lookup = new_id() if identify else None
    prepare_database(db)
    with Recorder(db, print) as recorder:
        if identify:
            stack = asyncio.run(registry.identify(MetadataClient(parse_url(upstream.url), []), "m"))
            recorder.write_lookup(lookup, upstream.url, "m", time.time(), stack)
        for body in bodies:
            reply = ask(upstream.port, request(encoded(body), "/v1/chat/completions")).body
            times = {"started": time.time(), "ended": time.time()}
            sent = exchange(body, reply, id=new_id(), run=run, upstream=upstream.url, lookup=lookup, **times)
            assert recorder.write_exchange(sent)
