# SHIM MODULE
from turntap.replay.tasks.bench import Toolbox as Toolbox  # noqa  # isort: skip  # fmt: skip  # SHIM
