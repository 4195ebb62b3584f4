# SHIM MODULE
from turntap.export.redaction.mask import compile_patterns as compile_patterns  # isort: skip  # fmt: skip  # SHIM
from turntap.export.redaction.mask import Mask as Mask  # isort: skip  # fmt: skip  # SHIM
