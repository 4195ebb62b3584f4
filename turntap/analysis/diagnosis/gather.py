# SHIM MODULE
from turntap.analysis.diagnosis.build import COLUMNS as COLUMNS  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.diagnosis.build import diagnose as diagnose  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.diagnosis.build import diagnose_runs as diagnosis_of  # noqa  # isort: skip  # fmt: skip  # SHIM
