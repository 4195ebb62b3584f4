"""What `--otlp` adds to the proxy's own process."""

from pathlib import Path

import pytest

from tests.support.servers import ScriptedUpstream, serving

pytestmark = pytest.mark.server


def test_a_new_database_does_not_bring_numpy_into_the_proxy(db):
    with ScriptedUpstream() as server, serving(server.url, db, "--otlp", server.url) as proxy:
        assert "numpy" not in Path(f"/proc/{proxy.pid}/maps").read_text()
