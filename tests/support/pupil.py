"""An upstream that answers each question from a script."""

import json

from tests.support.replies import answering, encoded, tool_call
from tests.support.sockets import response
from turntap.suites.own_format import example


def calling(*calls):
    """A reply with a native call for each (name, arguments)."""
    return answering(None, *(tool_call(json.dumps(arguments), name) for name, arguments in calls))


def reciting(script):
    """A handler. For each prompt `script` has a reply for each step, and after those the answer is words."""

    def handle(request, peer):
        messages = json.loads(request.body)["messages"]
        asked = max(at for at, each in enumerate(messages) if each.get("content") in script)
        step = sum(each["role"] == "assistant" for each in messages[asked:])
        replies = script[messages[asked]["content"]]
        peer.send(response(encoded(replies[step] if step < len(replies) else answering("Done."))))

    return handle


def right_answers(cases):
    """The script of a model that is always right. In a multi-turn case it makes one call at a time."""
    script = {}
    for case in cases:
        for each in case.rounds:
            calls = [(call.name, example(call.arguments)) for call in each.expected or ()]
            calls = [(case.tools[0].name, {})] if each.expected is None else calls
            calls = [(name.replace(".", "_"), arguments) for name, arguments in calls]
            steps = [[call] for call in calls] if case.multi_turn else [calls]
            script[each.messages[-1]["content"]] = [calling(*step) for step in steps if step]
    return script


def write_lines(path, *entries):
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    return path
