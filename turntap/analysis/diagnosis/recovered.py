# SHIM MODULE
from turntap.analysis.diagnosis.recovered_text import RecoveredText as Recovered  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.diagnosis.recovered_text import explain_recovered_text as read_recovered  # noqa  # isort: skip  # fmt: skip  # SHIM
