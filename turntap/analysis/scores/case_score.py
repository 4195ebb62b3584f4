# SHIM MODULE
from turntap.analysis.scoring import CaseScore as CaseScore  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.scoring import ScoreGap as ScoreGap  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.scoring import score_case_run as score_case_run  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.scoring import find_gaps as find_gaps  # isort: skip  # fmt: skip  # SHIM
