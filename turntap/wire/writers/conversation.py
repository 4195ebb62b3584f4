# SHIM MODULE
from turntap.wire.tools import chat_tool as chat_tool  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.tools import chat_call as chat_call  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.tools import arguments_text as arguments_text  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.translation import chat_messages as chat_messages  # noqa  # isort: skip  # fmt: skip  # SHIM
