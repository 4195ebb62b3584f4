# SHIM MODULE
from turntap.analysis.scoring import ALL_CATEGORIES as ALL_CATEGORIES  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.scoring import ScoreGroup as ScoreGroup  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.scoring import RunScores as RunScores  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.scoring import score_run as score_run  # isort: skip  # fmt: skip  # SHIM
