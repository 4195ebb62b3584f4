# SHIM MODULE
from turntap.analysis.sweep_curves import Curve as Curve  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.sweep_curves import SweepResult as SweepResult  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.sweep_curves import read_sweep as read_sweep  # isort: skip  # fmt: skip  # SHIM
