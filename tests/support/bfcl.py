"""Installs the stand-in for bfcl-eval, for the time of a test."""

import sys
from contextlib import contextmanager
from pathlib import Path

STAND_IN = Path(__file__).with_name("bfcl_stand_in")
DATA = STAND_IN / "bfcl_eval" / "data"


@contextmanager
def bfcl_installed(folder=STAND_IN):
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        for name in [name for name in sys.modules if name.partition(".")[0] == "bfcl_eval"]:
            del sys.modules[name]
