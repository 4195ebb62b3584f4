"""A channel is one class: none of its parts can be left out, and its name then works everywhere."""

import inspect

import pytest

from tests.support.channels import rewritten
from tests.support.replies import asking, encoded
from turntap.channels import registry
from turntap.channels.draft import RewriteOptions
from turntap.channels.errors import ChannelError
from turntap.channels.registry import CHANNELS, Channel, NativeChannel, UnknownChannel, get_channel
from turntap.channels.rewriting import rewrite_request
from turntap.classify.verdict import NATIVE_CHANNEL
from turntap.wire.apis import read_request
from turntap.wire.types import Api


def test_every_channel_class_is_registered_under_a_name_of_its_own():
    classes = {
        each for each in vars(registry).values() if inspect.isclass(each) and issubclass(each, Channel)
    }
    assert classes - {Channel, UnknownChannel} == set(map(type, registry.BENCH_CHANNELS.values()))


@pytest.mark.parametrize("name", [*registry.BENCH_CHANNELS, "from-a-later-version"])
def test_a_channel_states_every_trait(name):
    traits = inspect.get_annotations(Channel)
    assert {trait: type(getattr(get_channel(name), trait, None)) for trait in traits} == traits


def test_a_channel_must_say_how_it_carries_tools():
    class Unfinished(Channel):
        name = "unfinished"

    with pytest.raises(TypeError, match="carry_tools"):
        Unfinished()


@pytest.mark.parametrize("name", CHANNELS)
def test_a_channel_does_what_its_traits_say(name):
    channel, result = CHANNELS[name], rewritten(asking(), name)
    assert (result.body is not None) == channel.changes_requests
    body = result.body or encoded(asking())
    assert (b'"tools":' in body) == channel.returns_native_calls
    assert (b'"response_format":' in body) == channel.uses_envelope
    assert (b'"prompt":' in body) == channel.needs_template
    assert not (channel.forces_call and channel.tried_by_verify)


@pytest.mark.parametrize("command", ["run", "serve", "replay", "bench", "sweep", "diagnose"])
def test_each_command_takes_the_registered_names(cli, command):
    result = cli(command, "--channel", "nonesuch")
    assert result.status == 2
    assert [name for name in CHANNELS if f"'{name}'" not in result.err] == []


def test_an_exchange_with_no_channel_is_native():
    assert get_channel(None).name == NativeChannel.name == NATIVE_CHANNEL


def test_a_channel_that_this_version_lacks_can_be_read_but_not_used():
    channel = get_channel("later")
    assert (channel.name, channel.returns_native_calls) == ("later", False)
    with pytest.raises(ChannelError, match="has no later channel"):
        rewrite_request(read_request(Api.CHAT, encoded(asking())), channel, RewriteOptions())
