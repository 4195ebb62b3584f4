# SHIM MODULE
from turntap.analysis.diagnosis.build import follows_tool_result as follows_result  # noqa  # isort: skip  # fmt: skip  # SHIM
