"""A test's file: its name, what is kept out of it, and reading it as a checkout or an editor leaves it."""

from dataclasses import replace

import pytest

from tests.support.replies import answering, asking, exchange, user
from turntap import TurntapError
from turntap.pytest_plugin.saving import save_recording
from turntap.pytest_plugin.sessions import PlaybackSession
from turntap.pytest_plugin.settings import FixtureSettings, file_name
from turntap.wire.ignored_fields import IgnoredFields

KEY = "made-up-key-0123456789"
MCP_TOOL = {"type": "mcp", "server_label": "s", "server_url": "http://s.test", "authorization": KEY}


def save(file, body, reply="Hi", ignore=(), **variables):
    recorded = exchange(body, answering(reply), id="1", run="r")
    save_recording(file, [recorded], IgnoredFields(ignore), variables)
    return file.read_text()


def load(file):
    nothing = {"ignored_fields": IgnoredFields(), "ignored_routes": frozenset(), "record_arguments": {}}
    return PlaybackSession(FixtureSettings(file=file, mode="none", **nothing))


def test_file_names_are_legal_and_distinct():
    tests = [
        "test_a",
        *(f"test_a[{each}]" for each in ("x", "X", "a/b", "a b", "..", "é", "y" * 300, "y" * 301)),
    ]
    names = [file_name(test) for test in tests]
    assert names[0] == "test_a.jsonl"
    assert len({name.lower() for name in names}) == len(tests)
    assert all(len(name) < 120 and name.isascii() and not set(name) & set("/ []") for name in names)


@pytest.mark.parametrize(
    ("body", "variables", "path"),
    [
        (asking(user(f"My key is {KEY}.")), {"ACME_API_KEY": KEY}, "messages[0].content"),
        (asking(tools=[MCP_TOOL]), {}, "tools[0].authorization"),
        (asking(api_key=KEY), {}, "api_key"),
        (asking(extra_headers={"x-api-key": KEY}), {}, "extra_headers.x-api-key"),
    ],
)
def test_a_credential_in_a_body_is_refused_and_the_advice_works(tmp_path, body, variables, path):
    file = tmp_path / "a.jsonl"
    with pytest.raises(TurntapError) as refusal:
        save(file, body, **variables)
    assert f"ignore=['{path}']" in str(refusal.value)
    assert KEY not in str(refusal.value)
    assert not file.exists()
    assert KEY not in save(file, body, reply=f"You said {KEY}", ignore=[path], **variables)


def test_a_variables_key_is_redacted_in_the_url_and_in_a_replys_header(tmp_path):
    recorded = exchange(asking(), answering("Hi"), id="1", run="r")
    recorded = replace(recorded, path=f"{recorded.path}?as={KEY}", response_headers=[("X-Caller", KEY)])
    save_recording(tmp_path / "a.jsonl", [recorded], IgnoredFields(), {"ACME_TOKEN": KEY})
    assert (tmp_path / "a.jsonl").read_text().count("[redacted]") == 2


def test_a_placeholder_or_a_path_is_no_credential(tmp_path):
    text = "ollama runs in /home/someone/project"
    body = asking(
        user(text), api_key="none", eos_token="<|end_of_text|>", prompt_cache_key="a-long-session-name"
    )
    assert text in save(tmp_path / "a.jsonl", body, OPENAI_API_KEY="ollama", PWD="/home/someone/project")


def test_a_file_with_a_bom_and_crlf_is_read(tmp_path):
    file = tmp_path / "a.jsonl"
    file.write_bytes(("\ufeff" + save(file, asking()) + "\n").replace("\n", "\r\n").encode())
    assert load(file).is_unused


@pytest.mark.parametrize(
    "damage", [lambda text: text[:-15], lambda text: "", lambda text: text + "<<<<<<< HEAD"]
)
def test_a_damaged_file_says_how_to_record_again(tmp_path, damage):
    file = tmp_path / "a.jsonl"
    file.write_text(damage(save(file, asking())))
    with pytest.raises(TurntapError, match=r"a\.jsonl.*--turntap-record=all"):
        load(file)
