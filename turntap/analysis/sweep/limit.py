# SHIM MODULE
from turntap.analysis.sweep_curves import LimitCause as LimitCause  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.sweep_curves import find_limit as find_limit  # isort: skip  # fmt: skip  # SHIM
