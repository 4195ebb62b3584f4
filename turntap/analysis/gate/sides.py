# SHIM MODULE
from turntap.analysis.gate.summary import summarise_run as summarise  # noqa  # isort: skip  # fmt: skip  # SHIM
