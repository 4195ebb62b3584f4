# SHIM MODULE
from turntap.replay.tasks.probe import ProbeResult as ProbeResult  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.probe import run_probe as probe  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.probe import ProbeResult as Probed  # noqa  # isort: skip  # fmt: skip  # SHIM
