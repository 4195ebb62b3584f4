"""The advice on a missing extra, for each way of installing turntap."""

import json
import sys

import pytest

from turntap.extras import advise_install

METADATA = """\
Metadata-Version: 2.4
Name: turntap
Version: 1
Requires-Dist: rich>=13.7
Requires-Dist: exporter>=1.40; extra == 'otlp'
Requires-Dist: requests>=2.32; extra == "otlp"
Requires-Dist: pyarrow>=15; extra == 'parquet'
"""
WHEEL = {"url": "file:///turntap-1-py3-none-any.whl", "archive_info": {}}
GIT = {"url": "file:///turntap", "vcs_info": {"vcs": "git", "commit_id": "0" * 40}}
FOLDER = {"url": "file:///turntap", "dir_info": {}}
LIBRARIES = "'exporter>=1.40' 'requests>=2.32'"


@pytest.mark.parametrize(
    ("origin", "installer", "advice"),
    [
        (FOLDER, "pip", 'In a clone of turntap, run: pip install ".[otlp]"'),
        (WHEEL, "pip", f"Run: '/my env/python' -m pip install {LIBRARIES}"),
        (GIT, "pip", f"Run: '/my env/python' -m pip install {LIBRARIES}"),
        (None, "pip", f"Run: '/my env/python' -m pip install {LIBRARIES}"),
        (GIT, "uv", f"Run: uv pip install --python '/my env/python' {LIBRARIES}"),
    ],
)
def test_the_advice_fits_the_install(origin, installer, advice, tmp_path, monkeypatch):
    folder = tmp_path / "turntap-1.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text(METADATA)
    (folder / "INSTALLER").write_text(f"{installer}\n")
    if origin:
        (folder / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "executable", "/my env/python")
    assert advise_install("otlp") == advice
