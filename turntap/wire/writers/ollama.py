# SHIM MODULE
from turntap.wire.apis.ollama import OllamaWriter as OllamaWriter  # noqa  # isort: skip  # fmt: skip  # SHIM
