"""Labels for models and arms."""

from itertools import product

from turntap.viewer.arm_labels import ArmLabels, shorten_names


def test_a_long_name_keeps_its_end():
    names = [f"hf.co/unsloth/Qwen3-Coder-30B-A3B-Instruct-GGUF:{each}" for each in ("Q4_K_M", "Q8_0")]
    assert list(shorten_names([*names, "m"]).values()) == [
        "hf.co/unsl…-Instruct-GGUF:Q4_K_M",
        "hf.co/unsl…3B-Instruct-GGUF:Q8_0",
        "m",
    ]


def test_names_that_differ_only_in_the_middle_stay_whole():
    names = [f"hf.co/unsloth/Qwen3-{size}B-Instruct-2507-GGUF:Q4_K_M" for size in (4, 8)]
    assert list(shorten_names(names).values()) == names


def test_arms_differ_by_server_streaming_and_tool_count():
    settings = [
        (f"{server}/org/m/native/{stream}/{size}-tools/draw-1", "org/m", "native")
        for server, stream, size in product(("a:1", "b:1"), ("stream", "no-stream"), (1, 8))
    ]
    labels = [ArmLabels(settings).for_row(*each) for each in settings]
    assert labels[0] == "org/m · a:1 · stream · 1-tools"
    assert len(set(labels)) == 8


def test_what_all_arms_share_is_left_out():
    settings = [
        ("host/m/native", "m", "native"),
        ("host/m/text", "m", "text"),
        ("host//native", "", "native"),
    ]
    assert [ArmLabels(settings).for_row(*each) for each in settings] == ["m", "m · text", ""]
