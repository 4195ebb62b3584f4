# SHIM MODULE
from turntap.proxy.exchange_recorder import read_labels as read_labels  # isort: skip  # fmt: skip  # SHIM
