# SHIM MODULE
from turntap.export.har_export import write_har as write_har  # isort: skip  # fmt: skip  # SHIM
