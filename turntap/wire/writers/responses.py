# SHIM MODULE
from turntap.wire.apis.responses import ResponsesWriter as ResponsesWriter  # isort: skip  # fmt: skip  # SHIM
