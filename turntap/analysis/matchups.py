# SHIM MODULE
from turntap.analysis.compare.arm_pairs import RunComparison as Comparisons  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.compare.arm_pairs import compare_runs as compare_runs  # noqa  # isort: skip  # fmt: skip  # SHIM
