"""The public Python API. Each function imports only what it needs, when it is called."""

from turntap.api.recording import record
from turntap.api.verdicts import judge, report, turns

__all__ = ["judge", "record", "report", "turns"]
