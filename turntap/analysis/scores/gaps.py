# SHIM MODULE
from turntap.analysis.scores.case_score import find_gaps as gaps  # noqa  # isort: skip  # fmt: skip  # SHIM
