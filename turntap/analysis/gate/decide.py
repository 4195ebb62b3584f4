# SHIM MODULE
from turntap.analysis.gate.decision import DecisionRow as Row  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.gate.decision import BUDGET_HEADLINES as ADVICE  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.gate.decision import GateDecision as Decision  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.gate.decision import decide as decide  # noqa  # isort: skip  # fmt: skip  # SHIM
