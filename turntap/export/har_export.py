# SHIM MODULE
from turntap.export.har import write_har as write_har  # isort: skip  # fmt: skip  # SHIM
