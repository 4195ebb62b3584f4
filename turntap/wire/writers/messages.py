# SHIM MODULE
from turntap.wire.apis.messages import MessagesWriter as MessagesWriter  # noqa  # isort: skip  # fmt: skip  # SHIM
