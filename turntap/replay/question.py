# SHIM MODULE
from turntap.replay.tasks.bench import SamplingOptions as Asking  # noqa  # isort: skip  # fmt: skip  # SHIM
