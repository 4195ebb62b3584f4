"""A scripted model that fixes repo/. It goes only by its prompt: it needs the task, a tool, and the tests' report."""

import json
import re
from dataclasses import dataclass, field

from tests.agents.faults import Fault
from tests.agents.prompt import Call

TASK = "Fix calc.py so that tests.py passes."
DONE = "I corrected calc.py, and the tests pass."
QUOTED_FILE = "QUOTED_CALL_RAN"
FIXES = {
    "add": "a + b",
    "subtract": "a - b",
    "multiply": "a * b",
    "divide": "a / b",
    "power": "a**b",
    "smaller": "min(a, b)",
    "larger": "max(a, b)",
}
# Each agent's shell tool: the argument for the command, and one that takes a number.
SHELLS = {
    "Bash": ("command", "timeout"),
    "bash": ("command", "timeout"),
    "run_shell_command": ("command", "timeout"),
    "exec_command": ("cmd", "yield_time_ms"),
    "run_commands": ("commands", None),
}
_REPORT = re.compile(r"\d+ of \d+ failed \(([\w: ]*)\)")
# A call with placeholders, and what stands around it: the rest of its line, and a tag on the line before and after.
_EXAMPLE = re.compile(
    r'(?m)^((?:<\w+>\n)?.*?)\{"name": (?:"\w+"|<[\w-]+>), '
    r'"arguments": (?:\{"\w+": "\w+"\}|<[\w-]+>)\}(.*(?:\n</\w+>$)?)'
)


@dataclass
class Output:
    text: str = ""
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)
    step: int | None = None  # None: not a step of the task


class Model:
    """Answers one prompt."""

    def __init__(self, prompt, scenario):
        self.prompt, self.scenario = prompt, scenario
        self.shell = next((name for name in SHELLS if self.find_tool(name, SHELLS[name][0])), None)

    def find_tool(self, ending, argument=""):
        """Return a call with no arguments yet, of a tool in the `tools` field or in the prompt's own list."""
        for tool in self.prompt.tools:
            if tool.name.endswith(ending) and argument in ("", *tool.schema.get("properties", {})):
                return Call(tool.name, "{}", tool.namespace)
        for message in self.prompt.messages:
            if _EXAMPLE.search(message.text):
                listed = re.search(rf'(?m)(?:^|"name": ?")([\w.-]*{ending})[:("]', message.text)
                if listed and argument in message.text[listed.end() :]:
                    return Call(listed[1], "{}")
        return None

    def write_as_shown(self, calls):
        """Return calls as text, in the form of the prompt's example."""
        before, after = _EXAMPLE.findall(self.prompt.text)[-1]
        if before.endswith("["):
            return before + ", ".join(map(as_json, calls)) + after
        return "\n".join(before + as_json(call) + after for call in calls)

    def answer(self):
        text = self.prompt.text
        if "SEARCH/REPLACE" in text and TASK in text:
            return Output(self._edit_blocks())
        if not self.shell or TASK not in text:  # a request for a title is one of these
            return Output("I have no way to work on files here.")
        reports = _REPORT.findall(text)
        if not reports:
            return Output(calls=self._first_run(), step=0)
        if failing := dict(place.split(":") for place in reports[-1].split()):
            step = len(FIXES) - len(failing) + 1
            chosen = list(failing) if step >= self.scenario.steps - 1 else list(failing)[:1]
            return Output(calls=self._fix({name: int(failing[name]) for name in chosen}, step), step=step)
        return self._finish()

    def _edit_blocks(self):
        """Return the edit in aider's format, which uses no tools."""
        found = re.findall(r"(?m)^(def (\w+)\(a, b\):\n    return )(.*)$", self.prompt.text)
        return "\n".join(
            f"calc.py\n```python\n<<<<<<< SEARCH\n{head}{old}\n=======\n{head}{FIXES[name]}\n>>>>>>> REPLACE\n```"
            for head, name, old in found
        )

    def _first_run(self):
        if Fault.NAMESPACES_DROPPED in self.scenario.faults:
            return [call] if (call := self.find_tool("run_tests")) else []
        return [self._run("python3 -B tests.py", 0)]

    def _fix(self, lines, step):
        calls = []
        if Fault.NUMBER_AS_STRING in self.scenario.at(step) and not SHELLS[self.shell][1]:
            name = next(iter(lines))  # the shell takes no number, but the editor does
            fields = {
                "path": "calc.py",
                "new_text": f"    return {FIXES[name]}",
                "insert_line": lines.pop(name) + 1,
            }
            calls.append(Call("editor", json.dumps(fields)))
        edits = [f"sed -i '/^def {name}(/{{n;s|return .*|return {FIXES[name]}|}}' calc.py" for name in lines]
        if Fault.SLOW_CALL in self.scenario.at(step):
            edits.append("cat > NOTES.md <<'END'\n" + 'One line of "long" notes.\n' * 150 + "END")
        return [*calls, self._run("\n".join([*edits, "python3 -B tests.py"]), step)]

    def _run(self, command, step=None):
        argument, number = SHELLS[self.shell]
        arguments = {argument: [command] if argument == "commands" else command}
        if argument == "cmd":
            arguments["login"] = False  # a login shell would reset the PATH
        if number and step is not None and Fault.NUMBER_AS_STRING in self.scenario.at(step):
            arguments[number] = 30000
        return Call(self.shell, json.dumps(arguments))

    def _finish(self):
        has_said_so = any(each.role == "assistant" and DONE in each.text for each in self.prompt.messages)
        if Fault.QUOTED_CALL in self.scenario.faults and not has_said_so:
            call = as_json(self._run(f"touch {QUOTED_FILE}"))
            return Output(
                f"{DONE} I did not need <tool_call>{call}</tool_call> for that.\n\n"
                f"Here is that call again, as an example only:\n\n```json\n{call}\n```"
            )
        if self.find_tool("submit_and_exit", "summary"):  # Cline ends on nothing else
            return Output(calls=[Call("submit_and_exit", json.dumps({"summary": DONE, "verified": True}))])
        return Output(DONE)


def as_json(call):
    return f'{{"name": "{call.name}", "arguments": {call.arguments}}}'
