# SHIM MODULE
from turntap.replay.tasks.sweep.settings import MAX_TOOLS as MAX_TOOLS  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.sweep.settings import ToolPosition as ToolPosition  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.sweep.settings import SweepSettings as SweepSettings  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.sweep.settings import SweepSettings as Sweep  # noqa  # isort: skip  # fmt: skip  # SHIM
