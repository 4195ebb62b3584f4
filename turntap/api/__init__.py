"""The public Python API. Each function imports only what it needs, when it is called."""

from turntap.api.benching import bench
from turntap.api.comparison import ArmComparison, RateDifference, compare
from turntap.api.diagnosis import (
    CauseDiagnosis,
    ChannelTrial,
    DiagnoseResult,
    ServerChange,
    ServerPeriod,
    TaskFailures,
    VerifyResult,
    diagnose,
)
from turntap.api.recording import record
from turntap.api.scoring import CaseResult, CategoryScore, ScoreResult, score
from turntap.api.verdicts import judge, report, turns
from turntap.api_types import Call, FixtureRecording, Group, Problem, Recording, Turn, Verdict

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
