"""Loading a chat template from a file or a server, and rendering it."""

import asyncio
import json
from datetime import datetime

import pytest

from turntap.errors import InputError
from turntap.stacks.template import fetch_template, load_template
from turntap.wire.chat_template import ChatTemplate

MESSAGES = [{"role": "user", "content": "a"}, {"role": "user", "content": "b"}]
CHATML = "<|im_start|>{{ messages[0].role }}"


def render(template, tools=()):
    return template.render(MESSAGES, list(tools), {})


def write(folder, **files):
    names = {"config": "tokenizer_config.json", "jinja": "chat_template.jinja"}
    for kind, content in files.items():
        (folder / names[kind]).write_text(content if kind == "jinja" else json.dumps(content))
    return [folder / names[kind] for kind in files]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{{ {'z': '<é>', 'a': 1} | tojson }}", '{"z": "<é>", "a": 1}'),
        ("{{ [1] | tojson(indent=1) }}", "[\n 1\n]"),
        (
            "{% for m in messages %}\n  {% if loop.last %}{% break %}{% endif %}\n{{ m.content }}{% endfor %}",
            "a",
        ),
        ("{% for m in messages %}{% generation %}{{ m.content }}{% endgeneration %}{% endfor %}", "ab"),
        ("{{ strftime_now('%Y')[:2] }}", str(datetime.now().year)[:2]),
        ("{{ tools is none }}{{ add_generation_prompt }}", "TrueTrue"),
    ],
)
def test_a_template_renders_as_transformers_does(source, expected):
    assert render(ChatTemplate(source)) == expected


@pytest.mark.parametrize(
    ("source", "bos", "adds_bos", "expected"),
    [
        ("{{ bos_token }}x{{ bos_token }}", "<s>", None, "x<s>"),
        ("{{ bos_token }}x", "<s>", False, "<s>x"),
        ("<s>{{ 1 }}", "<s>", True, "1"),
        (CHATML, "<|im_start|>", None, "<|im_start|>user"),
    ],
)
def test_the_prompt_gets_exactly_one_bos_token(source, bos, adds_bos, expected):
    assert render(ChatTemplate(source, tokens={"bos_token": bos}, adds_bos=adds_bos)) == expected


def test_the_tool_use_template_is_chosen_when_there_are_tools(tmp_path):
    named = [
        {"name": "tool_use", "template": "T{{ eos_token }}"},
        {"name": "default", "template": "D{{ 1 }}"},
    ]
    [path] = write(tmp_path, config={"chat_template": named, "eos_token": {"content": "</s>"}})
    assert (render(load_template(path)), render(load_template(path), [{}])) == ("D1", "T</s>")


def test_either_file_is_completed_by_the_other_beside_it(tmp_path):
    for path in write(tmp_path, config={"eos_token": "</s>"}, jinja="{{ eos_token }}"):
        assert render(load_template(path)) == "</s>"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"config": {}}, "holds no chat template"),
        ({"jinja": "Dear reader"}, "holds no chat template"),
        ({"jinja": "{{- range .Messages }}{{ .Content }}{{ end }}"}, r"is not Jinja \(line 1"),
    ],
)
def test_a_wrong_file_is_explained(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        load_template(*write(tmp_path, **files))


def test_a_template_is_fetched_from_a_server_that_gives_one():
    def fetched(answers):
        async def ask(path, body=None):
            return answers.get(path.partition("?")[0], {})

        return asyncio.run(fetch_template(ask, "m"))

    props = {"chat_template": CHATML, "bos_token": "<|im_start|>"}
    assert render(fetched({"/props": props, "/tokenize": {"tokens": []}})) == "<|im_start|>user"
    assert render(fetched({"/props": props, "/tokenize": {"tokens": [1]}})) == "user"
    assert fetched({}) is None


JINJA = "{{ bos_token }}{% for m in messages[:1] %}{{ m.role }}{% endfor %}{{ eos_token }}"


def from_ollama(version="0.30.0", template=JINJA, modelfile="", vocabulary=("<s>", "</s>"), adds_bos=False):
    async def ask(path, body=None):
        ids = {"bos_token_id": 0, "eos_token_id": 1, "add_bos_token": adds_bos}
        settings = ids | {"tokens": list(vocabulary) if body and body.get("verbose") else []}
        model_info = {f"tokenizer.ggml.{key}": value for key, value in settings.items()}
        details = {"template": template, "modelfile": modelfile, "model_info": model_info}
        return {"/api/version": {"version": version}, "/api/show": details}.get(path, {})

    return asyncio.run(fetch_template(ask, "m"))


def test_ollama_gives_a_jinja_template_with_its_special_tokens():
    assert render(from_ollama()) == "<s>user</s>"
    assert render(from_ollama(adds_bos=True)) == "user</s>"


@pytest.mark.parametrize(
    "server",
    [
        {"version": "0.24.0"},
        {"template": "{{ range .Messages }}{{ .Content }}{{ end }}"},
        {"modelfile": "RENDERER qwen3-coder"},
        {"vocabulary": ()},
    ],
)
def test_a_template_that_would_not_make_ollamas_prompt_is_not_taken(server):
    assert from_ollama(**server) is None


def test_vllm_gives_its_template_at_tokenizer_info():
    async def ask(path, body=None):
        config = {
            "chat_template": [{"name": "default", "template": JINJA}],
            "bos_token": "<s>",
            "eos_token": ".",
        }
        return {"/tokenizer_info": config, "/tokenize": {"tokens": [1]}}.get(path, {})

    assert render(asyncio.run(fetch_template(ask, "m"))) == "user."
