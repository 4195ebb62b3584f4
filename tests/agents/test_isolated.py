"""No agent is started where a network namespace cannot be made."""

import pytest

from tests.agents.isolated import check_namespaces


def test_a_missing_unshare_names_its_package(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match="Install util-linux"):
        check_namespaces()


def test_a_refused_namespace_gives_the_reason_and_the_remedy(monkeypatch, tmp_path):
    (tmp_path / "unshare").write_text("#!/bin/sh\necho Operation not permitted >&2\nexit 1\n")
    (tmp_path / "unshare").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match=r"\(Operation not permitted\).*allow unprivileged user namespaces"):
        check_namespaces()
