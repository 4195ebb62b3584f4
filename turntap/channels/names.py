# SHIM MODULE
from enum import StrEnum  # isort: skip  # fmt: skip  # SHIM

Channel = StrEnum("Channel", "NATIVE HINT TEXT CONSTRAINED FORCED RAW")  # fmt: skip  # SHIM
