"""Reads a request as a stack would. It uses none of turntap's code, so that it can judge that code."""

import json
from dataclasses import dataclass, field

CHAT, MESSAGES, RESPONSES = APIS = ("/v1/chat/completions", "/v1/messages", "/v1/responses")


@dataclass
class Call:
    name: str
    arguments: str  # JSON, unless the call is broken
    namespace: str | None = None


@dataclass
class Message:
    role: str
    texts: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)

    @property
    def text(self):
        return "\n".join(self.texts)


@dataclass
class Tool:
    name: str
    description: str
    schema: dict
    namespace: str | None


@dataclass
class Prompt:
    api: str
    messages: list[Message]
    tools: list[Tool]

    @property
    def text(self):
        return "\n".join(message.text for message in self.messages)

    @property
    def calls(self):
        return [call for message in self.messages for call in message.calls]

    def render(self):
        tools = [json.dumps([tool.name, tool.description, tool.schema]) for tool in self.tools]
        turns = [
            f"<|im_start|>{each.role}\n{each.text}{''.join(map(str, each.calls))}<|im_end|>"
            for each in self.messages
        ]
        return "\n".join([*tools, *turns, "<|im_start|>assistant\n"])


def read_prompt(api, body):
    read = {CHAT: _read_chat, MESSAGES: _read_messages, RESPONSES: _read_responses}[api]
    return Prompt(api, list(read(body)), list(_read_tools(body.get("tools") or [])))


def _read_tools(entries, namespace=None):
    for entry in entries:
        inner = entry.get("function", entry)
        if entry.get("type") == "namespace":
            yield from _read_tools(entry["tools"], entry["name"])
        elif "name" in inner:
            schema = inner.get("parameters") or inner.get("input_schema") or {}
            yield Tool(inner["name"], inner.get("description", ""), schema, namespace)


def _texts(content):
    if isinstance(content, str):
        return [content]
    return [part["text"] for part in content or [] if "text" in part]


def _read_chat(body):
    for entry in body["messages"]:
        functions = [call["function"] for call in entry.get("tool_calls") or []]
        calls = [Call(function["name"], function["arguments"]) for function in functions]
        yield Message(entry["role"], _texts(entry.get("content")), calls)


def _read_messages(body):
    if body.get("system"):
        yield Message("system", _texts(body["system"]))
    for entry in body["messages"]:
        blocks = entry["content"] if isinstance(entry["content"], list) else []
        results = [block for block in blocks if block["type"] == "tool_result"]
        calls = [
            Call(each["name"], json.dumps(each["input"])) for each in blocks if each["type"] == "tool_use"
        ]
        yield from (Message("tool", _texts(result.get("content"))) for result in results)
        if (texts := _texts(entry["content"])) or not results:
            yield Message(entry["role"], texts, calls)


def _read_responses(body):
    messages = [Message("system", [body["instructions"]])] if body.get("instructions") else []
    items = body["input"] if isinstance(body["input"], list) else [{"role": "user", "content": body["input"]}]
    for item in items:
        if "role" in item:
            messages.append(Message(item["role"], _texts(item["content"])))
        elif item["type"] == "function_call_output":
            messages.append(Message("tool", _texts(item["output"])))
        elif item["type"] == "function_call":
            if messages[-1].role != "assistant":
                messages.append(Message("assistant"))
            messages[-1].calls.append(Call(item["name"], item["arguments"], item.get("namespace")))
    return messages
