# SHIM MODULE
from turntap.wire.apis.ollama import OllamaWriter as OllamaWriter  # isort: skip  # fmt: skip  # SHIM
