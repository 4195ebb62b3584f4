# SHIM MODULE
from turntap.wire.chat_template import TemplateError as TemplateError  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.chat_template import ChatTemplate as ChatTemplate  # noqa  # isort: skip  # fmt: skip  # SHIM
