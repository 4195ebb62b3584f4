# SHIM MODULE
from turntap.wire.apis.responses import ResponsesWriter as ResponsesWriter  # noqa  # isort: skip  # fmt: skip  # SHIM
