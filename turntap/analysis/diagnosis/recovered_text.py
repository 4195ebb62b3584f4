# SHIM MODULE
from turntap.analysis.diagnosis.verification import RecoveredText as RecoveredText  # isort: skip  # fmt: skip  # SHIM
