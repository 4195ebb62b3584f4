# SHIM MODULE
from turntap.channels.response_translator import WRITERS as WRITERS  # isort: skip  # fmt: skip  # SHIM
from turntap.channels.response_translator import ResponseTranslator as Handback  # noqa  # isort: skip  # fmt: skip  # SHIM
