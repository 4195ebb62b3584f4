# SHIM MODULE
from turntap.wire.chat_template import TemplateError as TemplateError  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.chat_template import ChatTemplate as ChatTemplate  # isort: skip  # fmt: skip  # SHIM
