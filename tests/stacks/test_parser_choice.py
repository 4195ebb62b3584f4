"""The parser that is named for a model, by stack and version."""

import pytest

from turntap.classify.catalogue import Blame
from turntap.classify.stack_info import StackInfo
from turntap.stacks.fixes import FixContext, fix_text, server_fixes
from turntap.stacks.parser_choice import parser_choice
from turntap.stacks.parsers.families import find_family
from turntap.stacks.versions import is_before

CURRENT = {"vllm": "0.36.0", "sglang": "1.0.1"}


def steps(stack, model="m", dialect=None, version=None, running=None):
    server = StackInfo(name=stack, version=version or CURRENT[stack], tool_parser=running)
    return parser_choice(server, model).fix(dialect, is_off=running is None)


def text(*arguments, **facts):
    return fix_text(steps(*arguments, **facts))


def named(*arguments, **facts):
    [command] = steps(*arguments, **facts)[0].commands
    return command.partition("--tool-call-parser ")[2].split()[0]


@pytest.mark.parametrize(
    ("model", "vllm", "sglang"),
    [
        ("Qwen/Qwen4-27B", "qwen4", "qwen4"),
        ("Qwen/Qwen3.5-4B", "qwen3_coder", "qwen3_coder"),
        ("Qwen/Qwen3-4B", "hermes", "qwen"),
        ("Qwen/Qwen-4B", "hermes", "qwen"),
        ("/models/qwen4/GLM-5.1-FP8", "glm47", "glm47"),
        ("deepseek-ai/DeepSeek-V4-Flash", "deepseek_v4", "deepseekv4"),
        ("deepseek_v4.1", "deepseek_v41", "deepseekv41"),
        ("DeepSeek-R1-0528", "deepseek_v3", "deepseekv3"),
        ("DeepSeek-R1-0528-Qwen3-8B", "hermes", "qwen"),
        ("moonshotai/Kimi-K3", "kimi_k3", "kimi_k3"),
        ("MiniMax-M3", "minimax_m3", "minimax-m3"),
        ("XiaomiMiMo/MiMo-V2.6-Flash-RL", "mimo", "mimo"),
        ("openbmb/MiniCPM5-1B", "minicpm5", "minicpm5"),
        ("NVIDIA-Nemotron-3-Nano-30B-A3B", "qwen3_coder", "qwen3_coder"),
        ("LiquidAI/LFM3-8B", "qwen3_coder", "qwen3_coder"),
        ("ibm-granite/granite-4.0-350m", "granite4", "qwen"),
        ("granite-4.2-8b", "granite_toolcall_parser", "granite_toolcall_parser"),
        ("stepfun-ai/Step-3.5-Flash", "step3p5", "step3p5"),
        ("poolside/Laguna-XS.2", "poolside_v1", "poolside_v1"),
        ("inclusionAI/Ling-3.0-flash", "ling3", "ling3"),
        ("command-a-reasoning-08-2025", "cohere_command3", "cohere_command4"),
        ("command-a-plus-05-2026", "cohere_command4", "cohere_command4"),
    ],
)
def test_a_family_gets_its_parser_on_each_stack(model, vllm, sglang):
    assert (named("vllm", model), named("sglang", model)) == (vllm, sglang)


@pytest.mark.parametrize(
    "model", ["gemma-4b", "llama-4.5b", "run-step-500", "starling-3", "nemotron-3-8b-chat"]
)
def test_a_size_or_a_stray_number_is_no_generation(model):
    assert find_family(model) is None


def test_the_name_decides_among_parsers_for_one_dialect_but_never_overrules_it():
    assert named("sglang", "Spark-2.5", "glm47") == "spark25"
    assert named("vllm", "Laguna-XS.2", "glm45") == "poolside_v1"
    assert named("vllm", "Laguna-XS.2", "hermes") == "hermes"
    assert "--reasoning-parser" not in text("vllm", "Laguna-XS.2", "hermes")


def test_the_server_chooses_where_its_version_can():
    assert named("sglang", version="0.5.12") == "auto"
    assert "auto" not in text("sglang", version="0.5.11")
    assert "--tool-call-parser auto" in text("sglang", "Qwen4")
    assert "--tool-call-parser auto" not in text("sglang", running="auto")
    assert "--tool-call-parser hf" in text("vllm", version="0.32.0")
    assert "--tool-call-parser hf" not in text("vllm", version="0.31.0")


@pytest.mark.parametrize(
    ("version", "running", "dialect"),
    [
        ("1.0.1", "step3p5", "qwen3_xml"),
        ("1.0.1", "qwen4", "qwen3_xml"),
        ("1.0.1", "flint", "glm47"),
        ("1.0.1", "poolside_v1", "glm45"),
        ("0.5.9", "qwen", "hermes"),
        ("0.5.9", "glm", "glm45"),
    ],
)
def test_another_name_for_the_right_parser_is_not_called_wrong(version, running, dialect):
    [only] = steps("sglang", "m", dialect, version, running)
    assert "yet it missed" in only.words
    assert not only.commands


def test_a_wrong_parser_is_replaced_and_a_closer_one_is_offered():
    assert named("sglang", "m", "qwen3_xml", running="qwen") == "qwen3_coder"
    assert text("sglang", "Qwen4", "qwen3_xml", running="qwen3_coder").endswith("--tool-call-parser qwen4")


@pytest.mark.parametrize(
    ("stack", "model", "without", "release"),
    [
        ("vllm", "gemma-4-31b-it", "0.18.1", "0.19.0"),
        ("vllm", "LFM2-8B", "0.20.2", "0.21.0"),
        ("vllm", "GLM-4.7", "0.9.2", "0.14.0"),
        ("sglang", "Kimi-K3", "0.5.9", "0.5.17"),
    ],
)
def test_a_parser_that_the_version_lacks_calls_for_an_upgrade(stack, model, without, release):
    assert f"Upgrade to {release} or later" in text(stack, model, version=without)
    for version in (release, f"{release}rc2.dev7+gabc", "0.1.dev9000+gabc", "nightly"):
        assert "Upgrade" not in text(stack, model, version=version)


def test_the_reasoning_parser_that_an_upgrade_brings_is_named():
    assert "--reasoning-parser gemma4" in text("vllm", "gemma-4-31b-it", version="0.11.0")


def test_a_family_keeps_its_parser_when_its_line_breaks_look_like_another_dialect():
    assert named("vllm", "Qwen3-Coder-30B", "mimo") == "qwen3_coder"


def test_an_older_parser_for_the_same_dialect_saves_an_upgrade():
    assert named("vllm", "Qwen4", version="0.35.0") == "qwen3_coder"
    assert "`qwen4`, needs vLLM 0.36.0" in text("vllm", "Qwen4", version="0.35.0")
    assert "--reasoning-parser" not in text("vllm", "Qwen4", version="0.35.0")


def test_a_removed_parser_is_named_only_where_it_exists():
    assert named("vllm", "Jamba-1.5", version="0.34.0") == "jamba"
    assert named("vllm", "Jamba-1.5", version="0.35.0") != "jamba"


@pytest.mark.parametrize(
    ("model", "dialect", "extra"),
    [
        ("m", "llama4_pythonic", "--chat-template examples/tool_chat_template_llama4_pythonic.jinja"),
        ("DeepSeek-V3-0324", None, "tool_chat_template_deepseekv3.jinja"),
        ("DeepSeek-R1-0528", None, "tool_chat_template_deepseekr1.jinja"),
        ("m", "cohere", "pip install cohere_melody"),
        ("Qwen3-8B", "hermes", "--reasoning-parser qwen3"),
        ("NVIDIA-Nemotron-Nano-9B-v2", None, "--tool-parser-plugin"),
        ("m", "solar_open", "--tool-parser-plugin"),
    ],
)
def test_what_a_parser_needs_is_named_with_it(model, dialect, extra):
    assert extra in text("vllm", model, dialect)


@pytest.mark.parametrize("model", ["Qwen3-Coder-30B", "Qwen3-4B-Instruct-2507", "Qwen2.5-7B"])
def test_a_model_that_does_not_think_gets_no_reasoning_parser(model):
    assert "--reasoning-parser" not in text("vllm", model)


@pytest.mark.parametrize(("running", "is_named"), [("deepseek-r1", True), ("glm45", False)])
def test_a_call_in_the_reasoning_names_the_reasoning_parser_unless_it_is_in_use(running, is_named):
    stack = StackInfo(name="sglang", reasoning_parser=running)
    context = FixContext(cause="call_in_reasoning", blame=Blame.STACK, stack=stack, model="GLM-4.6")
    assert ("--reasoning-parser glm45" in fix_text(server_fixes(context))) == is_named


def test_versions_are_compared_as_numbers():
    assert [is_before(each, "0.5.12") for each in ("0.5.9", "v0.5.12.post1", "1.0", None)] == [
        True,
        False,
        False,
        None,
    ]
