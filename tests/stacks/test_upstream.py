"""Reading an upstream's URL and key, without showing its credentials."""

from dataclasses import replace

import pytest

from turntap.errors import InputError
from turntap.stacks.upstream import parse_url


@pytest.mark.parametrize(
    ("given", "url"),
    [
        ("localhost:1234", "http://localhost:1234"),
        (" HTTP://Box:80/v1/ ", "http://box"),
        ("https://box/team/v1/chat/completions", "https://box/team"),
        ("http://[::1]:1234/a b", "http://[::1]:1234/a%20b"),
        ("https://bücher.example:80", "https://xn--bcher-kva.example:80"),
    ],
)
def test_a_url_is_normalised(given, url):
    assert parse_url(given).url == url


@pytest.mark.parametrize(
    "given",
    ["", "ftp://box", "http://", "http://a b", "box:0", "box:99999", "http://[::1", "http://me:hush/@box"],
)
def test_a_wrong_url_is_not_quoted(given):
    with pytest.raises(ValueError, match=r"^it should look like http://127\.0\.0\.1:8080$"):
        parse_url(given)


def test_credentials_in_a_url_are_sent_and_never_shown():
    upstream = parse_url("https://me:hush%40@box/llm?key=hush")
    assert upstream.login_headers() == [("Authorization", "Basic bWU6aHVzaEA=")]
    assert [upstream.request_target(path) for path in ("/a", "/a?b")] == [
        "/llm/a?key=hush",
        "/llm/a?b&key=hush",
    ]
    assert upstream.name == upstream.url == "https://box/llm"
    assert "hush" not in repr(upstream)


def test_a_key_comes_from_the_environment(monkeypatch):
    upstream = replace(parse_url("box:1"), api_key_env="MY_KEY")
    monkeypatch.setenv("MY_KEY", " abc\n")
    assert upstream.api_key_headers() == [("Authorization", "Bearer abc")]
    for wrong in ("", "a\r\nX-More: 1"):
        monkeypatch.setenv("MY_KEY", wrong)
        with pytest.raises(InputError, match=r"\$MY_KEY does not hold a key"):
            upstream.api_key_headers()


@pytest.mark.parametrize("key", ["sk-abc123", "hf_abc123", "gsk_abcdef", "AKIAIOSFODNN7EXAMPLE", "LOCAL_KEY"])
def test_a_key_given_in_place_of_its_variable_is_not_shown(monkeypatch, key):
    monkeypatch.setenv("MY_KEY", "LOCAL_KEY")
    upstream = replace(parse_url("box:1"), api_key_env=key)
    with pytest.raises(InputError, match="not the key itself") as error:
        upstream.api_key_headers()
    assert key not in f"{error.value} {upstream}"


def test_a_failure_to_connect_is_explained():
    upstream = parse_url("box:1", "ollama")
    assert "Nothing is listening at http://box:1. Start Ollama" in upstream.explain_connect_error(
        ConnectionRefusedError()
    )
    assert (
        upstream.explain_connect_error(TimeoutError())
        == "Cannot connect to http://box:1: no answer. Check the address."
    )
