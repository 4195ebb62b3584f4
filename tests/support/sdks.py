"""The real SDKs behind one interface: each holds a conversation in which one tool is offered."""

import json
from dataclasses import dataclass

import anthropic
import ollama
import openai

from tests.support.replies import WEATHER, user

FUNCTION = WEATHER["function"]


@dataclass
class Said:
    text: str
    reasoning: str
    calls: list  # of (id, name, arguments)
    tokens: tuple
    finish: str


class Sdk:
    """`ask` sends the history, and adds the reply to it with a result for each call."""

    def __init__(self, url, stream):
        self.client, self.stream, self.history = self.connect(url), stream, [user("Weather in Paris?")]
        self.on_text = lambda text: None

    def close(self):
        self.client.close()


class Chat(Sdk):
    error = openai.APIError

    def connect(self, url):
        return openai.OpenAI(
            base_url=f"{url}/v1", api_key="key", max_retries=0, _strict_response_validation=True
        )

    def ask(self, **fields):
        fields |= {"model": "m", "messages": self.history, "tools": [WEATHER]}
        if self.stream:
            state = openai.lib.streaming.chat.ChatCompletionStreamState()
            with self.client.chat.completions.create(
                **fields, stream=True, stream_options={"include_usage": True}
            ) as chunks:
                for chunk in chunks:
                    state.handle_chunk(chunk)
                    self.on_text(chunk.choices[0].delta.content if chunk.choices else None)
            reply = state.get_final_completion()
        else:
            reply = self.client.chat.completions.create(**fields)
        message, usage = reply.choices[0].message, reply.usage
        calls = [(c.id, c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls or ()]
        self.history += [message.model_dump(exclude_none=True, warnings=False)]
        self.history += [{"role": "tool", "tool_call_id": call[0], "content": "Sunny"} for call in calls]
        reasoning, tokens = (
            getattr(message, "reasoning_content", ""),
            (usage.prompt_tokens, usage.completion_tokens),
        )
        return Said(message.content or "", reasoning, calls, tokens, reply.choices[0].finish_reason)


class Responses(Chat):
    def ask(self, **fields):
        fields |= {"model": "m", "input": self.history, "tools": [{"type": "function", **FUNCTION}]}
        if self.stream:
            with self.client.responses.stream(**fields) as events:
                for event in events:
                    self.on_text(event.delta if event.type == "response.output_text.delta" else None)
                reply = events.get_final_response()
        else:
            reply = self.client.responses.create(**fields)
        self.response_id, items = reply.id, reply.output
        calls = [(i.call_id, i.name, json.loads(i.arguments)) for i in items if i.type == "function_call"]
        self.results = [
            {"type": "function_call_output", "call_id": call[0], "output": "Sunny"} for call in calls
        ]
        self.history += [item.model_dump(exclude_none=True, warnings=False) for item in items] + self.results
        reasoning = "".join(item.content[0].text for item in items if item.type == "reasoning")
        tokens = reply.usage.input_tokens, reply.usage.output_tokens
        return Said(reply.output_text, reasoning, calls, tokens, reply.status)


class Messages(Sdk):
    error = anthropic.APIError

    def connect(self, url):
        return anthropic.Anthropic(
            base_url=url, api_key="key", max_retries=0, _strict_response_validation=True
        )

    def ask(self):
        tools = [{"name": FUNCTION["name"], "input_schema": FUNCTION["parameters"]}]
        fields = {"model": "m", "max_tokens": 99, "messages": self.history, "tools": tools}
        if self.stream:
            with self.client.messages.stream(**fields) as events:
                for text in events.text_stream:
                    self.on_text(text)
                reply = events.get_final_message()
        else:
            reply = self.client.messages.create(**fields)
        blocks = reply.content
        calls = [(block.id, block.name, block.input) for block in blocks if block.type == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": call[0], "content": "Sunny"} for call in calls]
        self.history += [{"role": "assistant", "content": blocks}, user(results)]
        text, reasoning = (
            "".join(getattr(b, kind) for b in blocks if b.type == kind) for kind in ("text", "thinking")
        )
        return Said(
            text, reasoning, calls, (reply.usage.input_tokens, reply.usage.output_tokens), reply.stop_reason
        )


class Ollama(Sdk):
    error = ollama.ResponseError

    def connect(self, url):
        return ollama.Client(url)

    def ask(self):
        got, parts = self.client.chat("m", self.history, tools=[WEATHER], stream=self.stream), []
        for part in got if self.stream else [got]:
            parts.append(part.message)
            self.on_text(part.message.content)
        text, reasoning = ("".join(each.get(key) or "" for each in parts) for key in ("content", "thinking"))
        made = [call for each in parts for call in each.tool_calls or ()]
        self.history += [{"role": "assistant", "content": text, "tool_calls": made}]
        self.history += [{"role": "tool", "content": "Sunny"}] * len(made)
        calls = [(at, call.function.name, call.function.arguments) for at, call in enumerate(made)]
        return Said(text, reasoning, calls, (part.prompt_eval_count, part.eval_count), part.done_reason)
