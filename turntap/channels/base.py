# SHIM MODULE
from turntap.channels.registry import Channel as Channel  # isort: skip  # fmt: skip  # SHIM
