"""Resolving `previous_response_id` from remembered conversations."""

from tests.support.replies import encoded
from turntap.channels.response_cache import PreviousResponseCache
from turntap.wire.apis import read_request
from turntap.wire.types import Api, Reply


def request(text="Hi", **fields):
    return read_request(Api.RESPONSES, encoded({"input": text, **fields}))


def is_cached(cache, name):
    return cache.resolve_request(request(previous_response_id=name)).previous_response_id is None


def test_instructions_are_not_inherited():
    cache = PreviousResponseCache()
    cache.remember_response("a", request("One", instructions="Old"), Reply(text="Two"))
    whole = cache.resolve_request(request("Three", instructions="New", previous_response_id="a"))
    assert [message.text for message in whole.messages] == ["New", "One", "Two", "Three"]


def test_the_least_recently_used_is_forgotten():
    for cache in (PreviousResponseCache(max_responses=2), PreviousResponseCache(max_characters=5)):
        cache.remember_response("a", request(), Reply())
        cache.remember_response("b", request(), Reply())
        assert is_cached(cache, "a")
        cache.remember_response("c", request(), Reply())
        assert [is_cached(cache, name) for name in "abc"] == [True, False, True]


def test_store_false_keeps_nothing():
    cache = PreviousResponseCache()
    cache.remember_response("a", request(store=False), Reply())
    assert not is_cached(cache, "a")
