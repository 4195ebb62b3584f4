"""Reading turntap.toml, and explaining its mistakes."""

from pathlib import Path

import pytest

from turntap.errors import InputError
from turntap.stacks.config import load_config


def config(text, name="turntap.toml"):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode())
    return load_config(path)


def test_a_stacks_name_stands_for_its_usual_port():
    ports = [load_config(None).upstream(name).port for name in (None, "llama.cpp", "vLLM", "sglang")]
    assert ports == [11434, 8080, 8000, 30000]


def test_the_config_in_the_folder_names_upstreams():
    config('\ufeffdefault_upstream = "vllm"\r\n[upstreams.vllm]\r\nurl = "box:1/v1"\r\nmodel = "m"\r\n')
    upstream = load_config(None).upstream(None)
    assert (upstream.name, upstream.url, upstream.model) == ("vllm", "http://box:1", "m")


def test_a_template_is_found_beside_its_config():
    loaded = config('[upstreams.a]\nurl = "box:1"\ntemplate = "t.jinja"', "sub/c.toml")
    assert loaded.upstream("a").template == Path("sub/t.jinja")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[upstream.a]\nurl = "box:1"', "unknown key upstream. Did you mean upstreams?"),
        (
            '[upstreams.a]\nurl = "box:1"\nzzz = "hush"',
            "unknown key upstreams.a.zzz. Use one of: url, model,",
        ),
        ("[upstreams.a]", "upstreams.a.url is missing. Add it."),
        ("[upstreams.a]\nurl = 8080", "upstreams.a.url is wrong: give text in quotes."),
        ('[upstreams.a]\nurl = "http://me:hush/@box"', "upstreams.a.url is wrong: it should look like"),
        ('[upstreams.llama.cpp]\nurl = "box:1"', 'Write [upstreams."llama.cpp"].'),
        ("[upstreams.a]\nurl = box", "is not valid TOML"),
    ],
)
def test_a_mistake_is_one_line_with_the_remedy(text, complaint):
    with pytest.raises(InputError) as raised:
        config(text)
    assert complaint in str(raised.value)
    assert "\n" not in str(raised.value)
    assert "hush" not in str(raised.value)


def test_an_unknown_upstream_lists_the_known():
    loaded = config('[upstreams.mine]\nurl = "box:1"')
    for spec in ("olama", "ftp://me:hush@box"):
        with pytest.raises(InputError, match="one of: mine, ollama") as raised:
            loaded.upstream(spec)
        assert "hush" not in str(raised.value)
