"""Every API has one definition, and the registry lists it."""

import subprocess
import sys
from dataclasses import MISSING, fields
from importlib import import_module
from pkgutil import iter_modules

import pytest

from turntap.channels.draft import RewriteOptions
from turntap.channels.registry import get_channel
from turntap.channels.rewriting import RewrittenRequest, rewrite_request
from turntap.wire import apis
from turntap.wire.apis import APIS, detect_api, read_request
from turntap.wire.apis.spec import ApiSpec
from turntap.wire.types import Api


def test_every_member_of_api_has_a_definition():
    assert set(APIS) == set(Api)


def test_every_definition_in_the_package_is_registered():
    modules = [import_module(each.name) for each in iter_modules(apis.__path__, f"{apis.__name__}.")]
    defined = {value for module in modules for value in vars(module).values() if isinstance(value, ApiSpec)}
    assert defined == set(APIS.values())


def test_no_part_of_a_definition_has_a_default():
    assert [each.name for each in fields(ApiSpec) if {each.default, each.default_factory} != {MISSING}] == []


@pytest.mark.parametrize("api", Api)
def test_no_earlier_api_hides_the_path_of_a_later_one(api):
    assert detect_api("POST", APIS[api].path) is api


def test_a_plain_completion_is_not_translated():
    request = read_request(Api.COMPLETIONS, b'{"prompt": "Hi"}')
    assert rewrite_request(request, get_channel("text"), RewriteOptions(to_chat=True)) == RewrittenRequest()


def test_reading_does_not_import_jinja():
    imports = "import sys, turntap.wire.parsed_exchange, turntap.wire.chat_template"
    subprocess.run([sys.executable, "-c", f"{imports}; assert 'jinja2' not in sys.modules"], check=True)
