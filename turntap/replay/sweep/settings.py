# SHIM MODULE
from turntap.replay.tasks.sweep.settings import MAX_TOOLS as MAX_TOOLS  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.sweep.settings import ToolPosition as ToolPosition  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.sweep.settings import SweepSettings as SweepSettings  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.sweep.settings import SweepSettings as Sweep  # noqa  # isort: skip  # fmt: skip  # SHIM
