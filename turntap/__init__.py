"""A recording proxy that says what became of each tool call, and whose fault a failure is.

What `__all__` lists is the Python API. Every module below this one is internal.

PYTEST_DONT_REWRITE: or pytest, which loads our plugin, would warn a program that has imported turntap already.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from turntap.errors import TurntapError
from turntap.version import __version__ as __version__

__all__ = [
    "ArmComparison",
    "Call",
    "CaseResult",
    "CategoryScore",
    "CauseDiagnosis",
    "ChannelTrial",
    "DiagnoseResult",
    "FixtureRecording",
    "Group",
    "Problem",
    "RateDifference",
    "Recording",
    "ScoreResult",
    "ServerChange",
    "ServerPeriod",
    "TaskFailures",
    "Turn",
    "TurntapError",
    "Verdict",
    "VerifyResult",
    "bench",
    "compare",
    "diagnose",
    "judge",
    "record",
    "report",
    "score",
    "turns",
]

if TYPE_CHECKING:
    from turntap.api import (
        ArmComparison,
        Call,
        CaseResult,
        CategoryScore,
        CauseDiagnosis,
        ChannelTrial,
        DiagnoseResult,
        FixtureRecording,
        Group,
        Problem,
        RateDifference,
        Recording,
        ScoreResult,
        ServerChange,
        ServerPeriod,
        TaskFailures,
        Turn,
        Verdict,
        VerifyResult,
        bench,
        compare,
        diagnose,
        judge,
        record,
        report,
        score,
        turns,
    )
else:

    def __getattr__(name):
        """The API is loaded at its first use, since every command imports this module."""
        if name not in __all__:
            raise AttributeError(f"module 'turntap' has no attribute '{name}'")
        return getattr(import_module("turntap.api"), name)

    def __dir__():
        return [*__all__, "__version__"]
