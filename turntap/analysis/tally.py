# SHIM MODULE
from turntap.analysis.report.group import TurnSetting as Setting  # noqa  # isort: skip  # fmt: skip  # SHIM
