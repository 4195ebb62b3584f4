# SHIM MODULE
from turntap.replay.suite_from_run import suite_entries as suite_entries  # isort: skip  # fmt: skip  # SHIM
