# SHIM MODULE
from turntap.replay.tasks.probe import PROBE_REQUESTS as REQUESTS  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.probe import CHECKS as CHECKS  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.probe import CheckResult as Answer  # noqa  # isort: skip  # fmt: skip  # SHIM
