# SHIM MODULE
from turntap.wire.apis.reply_builder import CallBuilder as CallBuilder  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.reply_builder import ReplyBuilder as ReplyBuilder  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.reply_builder import is_error as is_error  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.reply_builder import Draft as Draft  # isort: skip  # fmt: skip  # SHIM
