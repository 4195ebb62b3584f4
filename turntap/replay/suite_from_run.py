# SHIM MODULE
from turntap.replay.recorded_request import suite_entries as suite_entries  # isort: skip  # fmt: skip  # SHIM
