# SHIM MODULE
from turntap.analysis.compare.comparison import RunComparison as RunComparison  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.compare.comparison import compare_runs as compare_runs  # isort: skip  # fmt: skip  # SHIM
