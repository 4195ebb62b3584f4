# SHIM MODULE
from turntap.analysis.diagnosis.build import Diagnosis as Diagnosis  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.diagnosis.build import Diagnoses as Diagnoses  # isort: skip  # fmt: skip  # SHIM
