# SHIM MODULE
from turntap.replay.tasks.sweep.catalogues import SweepSettings as SweepSettings  # isort: skip  # fmt: skip  # SHIM
