# SHIM MODULE
from turntap.replay.sender import SendTotals as SendTotals  # isort: skip  # fmt: skip  # SHIM
