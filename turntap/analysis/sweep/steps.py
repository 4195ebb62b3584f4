# SHIM MODULE
from turntap.analysis.sweep_curves import SweepRequest as SweepRequest  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.sweep_curves import Median as Median  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.sweep_curves import SweepStep as SweepStep  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.sweep_curves import build_steps as build_steps  # isort: skip  # fmt: skip  # SHIM
