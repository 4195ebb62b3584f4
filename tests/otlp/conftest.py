import os

import pytest

from tests.support.collector import ScriptedCollector, exported_spans


@pytest.fixture(autouse=True)
def _no_otel_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def collector():
    with ScriptedCollector() as receiver:
        yield receiver


@pytest.fixture
def spans(cli):
    """What `turntap export --format otlp` writes."""

    def exported(*arguments):
        result = cli("export", "--format", "otlp", *arguments)
        assert result.status == 0, result.err
        return exported_spans(result.raw)

    return exported
