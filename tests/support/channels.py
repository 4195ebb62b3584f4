"""Builders for the tests of channels."""

import json

from tests.support.replies import asking, encoded, tool_call, user
from turntap.channels.draft import RewriteOptions
from turntap.channels.registry import get_channel
from turntap.channels.rewriting import rewrite_request
from turntap.wire.apis import read_request
from turntap.wire.chat_template import ChatTemplate
from turntap.wire.types import Api

TEMPLATE = ChatTemplate(
    "{{ bos_token }}{% for tool in tools or [] %}[TOOL]{{ tool.function | tojson }}{% endfor %}"
    "{% for m in messages %}[{{ m.role }}]{{ m.content }}"
    "{% for c in m.tool_calls %}<tool_call>{{ c.function.arguments.city }}{% endfor %}{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}",
    tokens={"bos_token": "<s>"},
)
AFTER_A_CALL = asking(
    user("Weather?"),
    {"role": "assistant", "content": None, "tool_calls": [tool_call()]},
    {"role": "tool", "tool_call_id": "call_1", "content": "Sunny"},
)


def function(name, parameters):
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def rewritten(body, channel, api=Api.CHAT, **options):
    request = read_request(api, encoded(body))
    return rewrite_request(request, get_channel(channel), RewriteOptions(**{"template": TEMPLATE} | options))


def sent(body, channel, api=Api.CHAT, **options):
    return json.loads(rewritten(body, channel, api, **options).body)
