# SHIM MODULE
from turntap.wire.apis.chat import ChatWriter as ChatWriter  # isort: skip  # fmt: skip  # SHIM
