# SHIM MODULE
from turntap.channels.streaming_parser import StreamingReplyParser as Arrival  # noqa  # isort: skip  # fmt: skip  # SHIM
