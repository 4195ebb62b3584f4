"""Why turns fail, whose fault it is, and the fix.

A failing turn has one *first cause*. A *diagnosis* is a cause with all the turns that it explains for one
model on one server. A *verification* is what became of some of those turns when they were sent again.
"""

from turntap.analysis.diagnosis.gather import diagnose, diagnosis_of
from turntap.analysis.diagnosis.result import Diagnoses, Diagnosis

__all__ = ["Diagnoses", "Diagnosis", "diagnose", "diagnosis_of"]
