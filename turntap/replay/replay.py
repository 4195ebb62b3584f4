# SHIM MODULE
from turntap.replay.tasks.turn import ReplayRun as ReplayRun  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.turn import ReplayRun as Replay  # noqa  # isort: skip  # fmt: skip  # SHIM
