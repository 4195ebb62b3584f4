"""A scripted stack: its look-up routes, its chat template and its tool parser, each with its faults."""

import json
from collections import Counter
from dataclasses import replace

from tests.agents.faults import LLAMA_CPP, OLLAMA, Fault
from tests.agents.model import DONE, Model, Output, as_json
from tests.agents.prompt import CHAT, RESPONSES, read_prompt

MODEL = "local-model"
CONTEXT = 131072
UNKNOWN_KEYWORDS = ("$schema", "additionalProperties")


class StackError(Exception):
    def __init__(self, fault, status, message, *, while_generating=False):
        super().__init__(message)
        self.fault, self.status, self.while_generating = fault, status, while_generating


class ScriptedStack:
    def __init__(self, scenario):
        self.scenario, self.name = scenario, scenario.stack
        self.played = Counter()  # how often each fault has happened

    def has(self, fault):
        return fault in self.scenario.faults

    def look_up(self, path, body):
        """Return what a route other than the three APIs answers, or None for a 404."""
        owner = {OLLAMA: "library", LLAMA_CPP: "llamacpp"}.get(self.name, "organization")
        routes = {
            "/v1/models": {"object": "list", "data": [{"id": MODEL, "object": "model", "owned_by": owner}]}
        }
        if self.name == OLLAMA:
            routes["/api/version"] = {"version": "0.33.0"}
            routes["/api/ps"] = {"models": [{"name": f"{MODEL}:latest", "context_length": CONTEXT}]}
            routes["/api/show"] = {
                "capabilities": ["completion"] if self.has(Fault.TOOLS_REFUSED) else ["completion", "tools"],
                "template": "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>{{ end }}",
                "modelfile": "RENDERER qwen3\nPARSER qwen3\n" if self.has(Fault.CALL_SWALLOWED) else "",
            }
        if self.name == LLAMA_CPP:
            routes["/props"] = {
                "build_info": "b9222-9a532ae4b",
                "total_slots": 1,
                "chat_template_caps": {"supports_tools": not self.has(Fault.TOOLS_DROPPED)},
                "default_generation_settings": {"n_ctx": CONTEXT},
            }
            if path == "/apply-template":
                routes[path] = {"prompt": self.apply_template(read_prompt(CHAT, body))[0].render()}
        return routes.get(path)

    def apply_template(self, prompt):
        """Return what the model gets to see, and the fault by which that is less than was sent. Or refuse."""
        for refusal in _refusals(prompt):
            if self.has(refusal.fault):
                raise refusal
        if self.has(Fault.TOOLS_DROPPED) and prompt.tools:
            messages = [replace(message, calls=[]) for message in prompt.messages]
            return replace(prompt, messages=messages, tools=[]), Fault.TOOLS_DROPPED
        plain = [tool for tool in prompt.tools if not tool.namespace]
        if self.name == LLAMA_CPP and prompt.api == RESPONSES and plain != prompt.tools:
            return replace(prompt, tools=plain), Fault.NAMESPACES_DROPPED
        return prompt, None

    def faults_met_by(self, prompt):
        """Return the faults that a request would meet, if it came as it is."""
        refused = {refusal.fault for refusal in _refusals(prompt) if self.has(refusal.fault)}
        return refused or {self.apply_template(prompt)[1]} - {None}

    def generate(self, sent):
        """Return the reply, the prompt's tokens and the output's, or raise StackError."""
        prompt, fault = self.apply_template(sent)
        if fault:
            self.played[fault] += 1
        model = Model(prompt, self.scenario)
        output = model.answer()
        if self.has(Fault.QUOTED_CALL) and output.text.startswith(f"{DONE} "):
            self.played[Fault.QUOTED_CALL] += 1
        faults = set() if output.step is None else self.scenario.at(output.step)
        if output.step is not None and not output.calls:
            output.text = "I am to begin with the tool run_tests, but I do not have it."
        calls = [self._miswrite(call, faults) for call in output.calls]
        written = output.text + "".join(map(as_json, calls))
        if calls and prompt.tools:
            output = self._parse(calls, faults, output.step)
        elif calls:
            output = self._parse_without_tools(model.write_as_shown(calls))
        if Fault.SLOW_CALL in faults and "NOTES.md" in written:
            self.played[Fault.SLOW_CALL] += 1
        return output, count_tokens(prompt.render()), count_tokens(written)

    def _miswrite(self, call, faults):
        """Return a call with the model's own mistakes."""
        quoted = {
            key: str(value) if type(value) is int else value
            for key, value in json.loads(call.arguments).items()
        }
        mistakes = {
            Fault.NAME_CASE: {"name": call.name.title() if call.name.islower() else call.name.lower()},
            Fault.NAME_DEBRIS: {"name": f"{call.name}<|channel|>commentary"},
            Fault.NUMBER_AS_STRING: {"arguments": json.dumps(quoted)},
        }
        if not self.played["cut call"] and Fault.BROKEN_HISTORY in faults:  # a slip, so it happens once
            self.played["cut call"] += 1
            return replace(call, arguments=call.arguments[:25])
        for fault in faults & mistakes.keys():
            if (changed := replace(call, **mistakes[fault])) != call:
                self.played[fault] += 1
                call = changed
        return call

    def _parse(self, calls, faults, step):
        tagged = "\n".join(f"<tool_call>\n{as_json(call)}\n</tool_call>" for call in calls)
        if Fault.PARSER_CRASH in faults:
            message = f"Failed to parse input at pos 0: {tagged}"
            raise StackError(Fault.PARSER_CRASH, 500, message, while_generating=True)
        if Fault.SLOW_CALL in faults and step:
            return Output(tagged)
        for fault in faults & {Fault.CALL_IN_TEXT, Fault.CALL_IN_REASONING, Fault.CALL_SWALLOWED}:
            self.played[fault] += 1
            if fault is Fault.CALL_IN_TEXT:
                return Output("I will take the next step.\n\n" + "\n".join(map(_as_xml, calls)))
            return Output(
                reasoning=f"The next step is clear.\n{tagged}" if fault is Fault.CALL_IN_REASONING else ""
            )
        return Output(calls=calls)

    def _parse_without_tools(self, text):
        """Ollama's built-in parsers take their tag even from a reply to a request with no tools."""
        if self.has(Fault.CALL_SWALLOWED) and "<tool_call>" in text:
            self.played[Fault.CALL_SWALLOWED] += 1
            return Output(text.partition("<tool_call>")[0])
        return Output(text)


def count_tokens(text):
    return len(text) // 4 + 1


def _as_xml(call):
    """Return a call as Qwen3-Coder writes it."""
    parameters = "".join(
        f"<parameter={key}>\n{value if isinstance(value, str) else json.dumps(value)}\n</parameter>\n"
        for key, value in json.loads(call.arguments).items()
    )
    return f"<tool_call>\n<function={call.name}>\n{parameters}</function>\n</tool_call>"


def _refusals(prompt):
    """Yield the error that each fault gives for this request, if it gives one."""
    if prompt.api != CHAT:
        yield StackError(Fault.API_MISSING, 404, "File Not Found")
    if prompt.tools:
        yield StackError(
            Fault.TOOLS_REFUSED, 400, f"registry.ollama.ai/library/{MODEL}:latest does not support tools"
        )
    if unknown := [  # in the words of Google's API, which gateways pass on
        f'Invalid JSON payload received. Unknown name "{keyword}" at '
        f"'tools[0].function_declarations[{number}].parameters': Cannot find field."
        for number, tool in enumerate(prompt.tools)
        for keyword in UNKNOWN_KEYWORDS
        if keyword in tool.schema
    ]:
        yield StackError(Fault.SCHEMA_KEYWORD, 400, "\n".join(unknown))
    for call in prompt.calls:
        try:
            json.loads(call.arguments)
        except ValueError:
            message = (
                "Failed to parse tool call arguments as JSON: [json.exception.parse_error.101] parse error at line 1, "
                f"column {len(call.arguments) + 1}: syntax error while parsing value - "
                "invalid string: missing closing quote"
            )
            yield StackError(Fault.BROKEN_HISTORY, 500, message)
    yield from _role_refusals(prompt.messages)


def _role_refusals(messages):
    """Yield what the templates of Qwen3.5 and Mistral Nemo say."""
    if any(message.role == "developer" for message in messages):
        yield _template_error(Fault.DEVELOPER_ROLE, "Unexpected message role.")
    instructs = [message.role in ("system", "developer") for message in messages]
    if any(instructs[1:]):
        yield _template_error(Fault.LATE_SYSTEM, "System message must be at the beginning.")
    roles = [each.role for each in messages[instructs[0] :] if each.role != "tool" and not each.calls]
    if any(role != ("user", "assistant")[number % 2] for number, role in enumerate(roles)):
        order = "user/assistant/user/assistant/..."
        yield _template_error(
            Fault.ROLE_ORDER, f"After the optional system message, conversation roles must alternate {order}"
        )


def _template_error(fault, words):
    source = f"...{{{{- raise_exception('{words[:38]}..."
    place = f"While executing CallExpression at line 85, column 32 in source:\n{source}"
    return StackError(fault, 500, f"\n------------\n{place}\n{' ' * 22}^\nError: Jinja Exception: {words}")
