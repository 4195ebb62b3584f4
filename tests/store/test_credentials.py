"""Which headers and query parameters count as credentials, and how they are redacted."""

import pytest

from turntap.store.credentials import find_secrets, is_secret, redact_headers, redact_path


@pytest.mark.parametrize(
    "name",
    [
        *(
            "Authorization",
            "Proxy-Authorization",
            "Cookie",
            "Set-Cookie",
            "x-api-key",
            "api-key",
            "apiKey",
            "key",
        ),
        *("X-Goog-Api-Key", "Ocp-Apim-Subscription-Key", "X-Amz-Security-Token", "CF-Access-Client-Secret"),
        *("access_token", "Helicone-Auth", "sig", "password"),
        *(
            "Authentication",
            "X-Authentication",
            "Modal-Key",
            "OpenAI-Key",
            "x-portkey-virtual-key",
            "X-OAuth",
            "Access-Control-Token",
        ),
    ],
)
def test_credentials_are_known_by_name(name):
    assert is_secret(name)


@pytest.mark.parametrize(
    "name",
    [
        "User-Agent",
        "Idempotency-Key",
        "x-ratelimit-remaining-tokens",
        "x-stainless-retry-count",
        "author",
        "X-Idempotency-Key",
        "Sec-WebSocket-Key",
        "X-Cache-Key",
        "x-ratelimit-api-key-remaining",
        "Keep-Alive",
        "Access-Control-Allow-Credentials",
    ],
)
def test_other_names_are_kept(name):
    assert not is_secret(name)


def test_only_a_keys_value_is_redacted_in_a_query():
    assert redact_path("/a?x=%2f&api%5Fkey=s=s&&flag") == "/a?x=%2f&api%5Fkey=[redacted]&&flag"


@pytest.mark.parametrize(
    "name",
    [
        *(
            "code",
            "code_verifier",
            "device_code",
            "id_token",
            "id_token_hint",
            "refresh_token",
            "client_secret",
        ),
        *("client_assertion", "SAMLResponse", "ticket", "PHPSESSID", "session_state", "user_key", "hmac"),
        *("X-Amz-Signature", "X-Goog-Credential", "AWSAccessKeyId", "Key-Pair-Id", "sig"),
    ],
)
def test_a_sign_in_or_a_signed_link_leaves_no_credential_in_a_query(name):
    kept = "api-version=2024-10-21&beta=true&encoded=YQ==&max_tokens=5&next=%2Fa%3Fpage%3D2"
    assert redact_path(f"/a?{name}=value&{kept}") == f"/a?{name}=[redacted]&{kept}"


@pytest.mark.parametrize(
    "url", ["/b?code=1", "%2Fb%3Fa%3D1%26key%3D1", "%252Fb%253Fsig%253D1", "ftp://me:pw@b"]
)
def test_a_url_within_a_query_is_redacted_if_it_holds_a_credential(url):
    assert redact_path(f"/a?next={url}&page=2") == "/a?next=[redacted]&page=2"


@pytest.mark.parametrize(
    "url",
    [
        "https://app.example/back?key={}&page=2",
        "https://app.example/back#access_token={}&state=1",
        "https://app.example/back?state=1#id_token={}",
        "https://app.example/#/back?key={}",
        "https://app.example/back?code={}#page=2",
        "https://{}@app.example/?mail=a@b.example#password",
    ],
)
def test_a_url_in_a_header_loses_its_credentials_and_nothing_else(url):
    assert redact_headers([("Location", url.format("me:s@me"))]) == [("Location", url.format("[redacted]"))]


def test_keys_are_found_as_a_server_may_quote_them():
    headers = [
        ("Authorization", "Basic dXNlcjpwYXNzd29yZA=="),
        ("X-Api-Key", "ollama"),
        ("Cookie", "a_long_cookie_name=first-long-value; b=second-long-value"),
        ("User-Agent", "a-long-user-agent"),
    ]
    assert find_secrets(headers, "/a?key=long%2Bquery%2Fkey&other=a-long-plain-value") == [
        *("dXNlcjpwYXNzd29yZA", "first-long-value", "second-long-value"),
        *("long%2Bquery%2Fkey", "long+query/key"),
    ]


@pytest.mark.parametrize(
    "value",
    ["Bearer {}", '{{"provider":"openai","api_key":"{}"}}', "realtime, openai-insecure-api-key.{}", "{}"],
)
def test_a_key_is_known_by_its_form_under_any_name(value):
    key = "gsk_0123456789abcdefghijkl" if value == "{}" else "0123456789abcdef"
    headers = [("X-Gateway", value.format(key))]
    assert redact_headers(headers) == [("X-Gateway", "[redacted]")]
    assert find_secrets(headers, "") == [key]


def test_values_that_only_look_like_keys_are_kept():
    headers = [
        ("WWW-Authenticate", 'Bearer resource_metadata="https://a.example/b", error="invalid_token"'),
        ("X-Portkey-Config", '{"provider":"openai"}'),
        ("X-Request-Id", "task-0123456789abcdef0123456789"),
        ("Sec-WebSocket-Protocol", "realtime"),
    ]
    assert redact_headers(headers) == headers
