# SHIM MODULE
from turntap.wire.apis.reply_builder import CallBuilder as CallBuilder  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.reply_builder import ReplyBuilder as ReplyBuilder  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.reply_builder import is_error as is_error  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.reply_builder import Draft as Draft  # noqa  # isort: skip  # fmt: skip  # SHIM
