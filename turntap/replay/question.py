# SHIM MODULE
from turntap.replay.tasks.bench import Asking as Asking  # noqa  # isort: skip  # fmt: skip  # SHIM
