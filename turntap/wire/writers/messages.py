# SHIM MODULE
from turntap.wire.apis.messages import MessagesWriter as MessagesWriter  # isort: skip  # fmt: skip  # SHIM
