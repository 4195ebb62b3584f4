"""A scripted model that knows the right call for each of the sweep's own questions."""

import json

from tests.support.replies import answering, encoded, tool_call
from tests.support.sockets import response
from turntap.replay.tasks.sweep.catalogues import BUILT_IN_CASES
from turntap.suites.files import read_suite
from turntap.suites.own_format import example_members

CASES = read_suite(BUILT_IN_CASES).cases
_BY_PROMPT = {case.messages[-1]["content"]: case for case in CASES}


def oracle(decide=lambda case, tools: "right", tokens=lambda tools: 31 + 101 * len(tools)):
    """`decide` gives `right`, `wrong`, `prose`, `text` (right, but left in text), or an error's status and message."""

    def handle(request, peer):
        body = json.loads(request.body)
        case, tools = (
            _BY_PROMPT[body["messages"][-1]["content"]],
            [t["function"]["name"] for t in body["tools"]],
        )
        [expected], choice = case.expected, decide(case, tools)
        if isinstance(choice, tuple):
            return peer.send(response(encoded({"error": {"message": choice[1]}}), choice[0]))
        counts = (tokens(tools), 21)
        if choice == "prose":
            return peer.send(response(encoded(answering("I cannot do that.", tokens=counts))))
        if choice == "text":
            written = json.dumps(
                {"name": expected.name, "arguments": example_members(expected.arguments, {})}
            )
            return peer.send(response(encoded(answering(f"<tool_call>{written}</tool_call>", tokens=counts))))
        name = next(name for name in tools if name.endswith(expected.name) == (choice == "right"))
        call = tool_call(json.dumps(example_members(expected.arguments, {})), name)
        return peer.send(response(encoded(answering(None, call, tokens=counts))))

    return handle
