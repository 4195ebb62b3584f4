"""Real agents behind `turntap run`, in a HOME whose config names another server, model and key."""

import json

import pytest

from tests.agents.faults import Scenario
from tests.agents.settings import SETTINGS
from tests.agents.stack import MODEL
from turntap.agents.config_files import merge

pytestmark = [pytest.mark.agents, pytest.mark.timeout(300)]

ELSEWHERE, KEY = "http://127.0.0.1:9/v1", "sk-the-users-own"
OWN_JSON = {
    "claude": (
        ".claude/settings.json",
        {"model": "opus", "env": {"ANTHROPIC_BASE_URL": ELSEWHERE, "ANTHROPIC_API_KEY": KEY}},
    ),
    "cline": (
        ".cline/data/settings/providers.json",
        {
            "version": 1,
            "lastUsedProvider": "anthropic",
            "providers": {"anthropic": {"settings": {"model": "other", "baseUrl": ELSEWHERE, "apiKey": KEY}}},
        },
    ),
    "qwen": (
        ".qwen/settings.json",
        {
            "$version": 4,
            "security": {"auth": {"selectedType": "anthropic"}},
            "modelProviders": {"openai": [{"id": MODEL, "baseUrl": ELSEWHERE}]},
        },
    ),
}
OWN_TOML = (
    f'model = "other"\nmodel_provider = "o"\nmodel_providers.o = {{name = "o", base_url = "{ELSEWHERE}"}}\n'
)


@pytest.mark.parametrize("agent", [*OWN_JSON, "codex"])
def test_an_agent_is_recorded_and_its_config_is_left_as_it_was(finished, agent, tmp_path, monkeypatch):
    settings = SETTINGS[agent](Scenario())
    if agent in OWN_JSON:
        name, own = OWN_JSON[agent]
        own = merge(json.loads(settings.files.get(name, "{}")), own)
        settings.files[name] = json.dumps(own)
    else:
        name = ".codex/config.toml"
        trust = f'projects."{tmp_path / "repo"}".trust_level = "trusted"\n'  # or Codex adds that itself
        settings.files[name] = OWN_TOML + trust + settings.files[name]
    monkeypatch.setitem(SETTINGS, agent, lambda _: settings)
    session = finished(agent, Scenario())
    assert {json.loads(body)["model"] for body in session.ran.received} == {MODEL}
    assert (tmp_path / "home" / name).read_text() == settings.files[name]
    assert list((tmp_path / "tmp").glob("turntap-*")) == []
