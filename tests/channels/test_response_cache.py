from tests.support.replies import encoded
from turntap.channels.response_cache import PreviousResponseCache
from turntap.wire.apis import read_request
from turntap.wire.types import Api, Reply


def request(text="Hi", **fields):
    return read_request(Api.RESPONSES, encoded({"input": text, **fields}))


def knows(memory, name):
    return memory.resolved(request(previous_response_id=name)).previous_response_id is None


def test_instructions_are_not_inherited():
    memory = PreviousResponseCache()
    memory.keep("a", request("One", instructions="Old"), Reply(text="Two"))
    whole = memory.resolved(request("Three", instructions="New", previous_response_id="a"))
    assert [message.text for message in whole.messages] == ["New", "One", "Two", "Three"]


def test_the_least_recently_used_is_forgotten():
    for memory in (PreviousResponseCache(max_responses=2), PreviousResponseCache(max_characters=5)):
        memory.keep("a", request(), Reply())
        memory.keep("b", request(), Reply())
        assert knows(memory, "a")
        memory.keep("c", request(), Reply())
        assert [knows(memory, name) for name in "abc"] == [True, False, True]


def test_store_false_keeps_nothing():
    memory = PreviousResponseCache()
    memory.keep("a", request(store=False), Reply())
    assert not knows(memory, "a")
