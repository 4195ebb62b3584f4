"""Says why turns fail, whose fault it is, and how to fix it. Start at `build`.

A failing turn has one *first cause*. A *diagnosis* is a cause with all the turns that it explains for one
model on one server. A *verification* is what became of some of those turns when they were sent again.
"""

from turntap.analysis.diagnosis.build import diagnose as diagnose  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.diagnosis.build import diagnose_runs as diagnose_runs  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.diagnosis.result import Diagnoses as Diagnoses  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.diagnosis.result import Diagnosis as Diagnosis  # isort: skip  # fmt: skip  # SHIM

diagnosis_of = diagnose_runs  # fmt: skip  # SHIM
