# SHIM MODULE
from turntap.wire.apis.chat import ChatWriter as ChatWriter  # noqa  # isort: skip  # fmt: skip  # SHIM
