# SHIM MODULE
from turntap.channels.response_translator import StreamingReplyParser as StreamingReplyParser  # isort: skip  # fmt: skip  # SHIM
