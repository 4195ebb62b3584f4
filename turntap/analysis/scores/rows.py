# SHIM MODULE
from turntap.analysis.scores.case_score import CaseScore as Row  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.scores.case_score import score_case_run as score_take  # noqa  # isort: skip  # fmt: skip  # SHIM
