"""The table of dialects agrees with the corpus, the stacks' parsers and the manual."""

import re
from pathlib import Path

import pytest

from tests.support.corpus import DIALECT_EXAMPLES
from turntap.wire.dialects.reader import read_text_calls
from turntap.wire.dialects.table import PARSERS, TITLES

WEATHER = {"get_weather": {"properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}}
each_example = pytest.mark.parametrize("example", DIALECT_EXAMPLES, ids=lambda example: example["dialect"])


@each_example
@pytest.mark.parametrize("tools", [WEATHER, None, {"other": {}}], ids=["offered", "unknown", "not offered"])
def test_the_corpus_is_read_exactly(example, tools):
    found = read_text_calls(example["text"], tools)
    assert [{"name": call.name, "arguments": call.arguments} for call in found.calls] == example["calls"]
    assert (found.dialect, found.broken, found.prose) == (example["dialect"], None, "")
    assert not any(call.repairs for call in found.calls)


def test_parsers_are_those_that_verified_the_corpus():
    verified = {(example["dialect"], *example["verified_by"].split()[::2]) for example in DIALECT_EXAMPLES}
    assert {row for row in verified if PARSERS[row[0]].get(row[1]) != row[2]} == {
        ("minimax_m1", "vllm", "minimax"),  # vLLM has dropped this parser
        ("mistral_array", "vllm", "xlam"),  # `mistral` needs the model's real tokenizer
    }
    assert TITLES["qwen3_xml"] == "Qwen3 XML"


def test_the_docs_list_every_dialect_with_its_parsers():
    page = (Path(__file__).parents[3] / "docs" / "dialects.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (.+?) \| .* \| ([\w-]*) \| ([\w-]*) \|$", page, re.M)
    assert rows == [
        (name, title, PARSERS[name].get("vllm", ""), PARSERS[name].get("sglang", ""))
        for name, title in TITLES.items()
    ]
