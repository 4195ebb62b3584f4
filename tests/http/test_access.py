"""The Host and token check, without a server."""

import pytest

from turntap.errors import InputError
from turntap.http.access import AccessPolicy

LOCAL = ("Host", "127.0.0.1:1")
TOKEN = ("Authorization", "Bearer sesame")


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1"])
def test_listening_wider_needs_a_token_or_an_opt_out(host):
    with pytest.raises(InputError, match="--no-token"):
        AccessPolicy(host, token="")
    assert AccessPolicy(host, token="t").host == AccessPolicy(host, no_token=True).host == host


@pytest.mark.parametrize(
    ("target", "headers", "expected"),
    [
        ("/", [LOCAL, TOKEN], None),
        ("*", [("host", "Named:9"), ("X-Api-Key", "sesame")], None),
        ("http://127.0.0.1/", [LOCAL, TOKEN], (400, "bad_request")),
        ("/", [("Host", "foreign.example"), TOKEN], (403, "foreign_host")),
        ("/", [LOCAL], (401, "no_token")),
        ("/", [LOCAL, ("X-Other", "sesame"), ("X-Api-Key", "sesam")], (401, "no_token")),
    ],
)
def test_a_request_is_checked_by_its_target_host_and_token(target, headers, expected):
    refusal = AccessPolicy(token="sesame", allowed_hosts=("named",)).check(target, headers)
    assert (refusal and (refusal.status, refusal.code)) == expected


def test_only_the_header_with_our_token_is_removed():
    theirs = ("X-Api-Key", "theirs")
    assert AccessPolicy(token="sesame").without_token([LOCAL, TOKEN, theirs]) == [LOCAL, theirs]
