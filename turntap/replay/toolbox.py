# SHIM MODULE
from turntap.replay.tasks.bench import PicklableProvider as Toolbox  # noqa  # isort: skip  # fmt: skip  # SHIM
