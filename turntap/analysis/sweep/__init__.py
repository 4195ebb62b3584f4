"""How many tools a model on a stack can take, read from a sweep's run.

A *curve* is one arm of the matrix at one value of each axis. Its *steps* are the sizes of the catalogue.
"""

from turntap.analysis.sweep.curves import Curve, Curves, sweep_on
from turntap.analysis.sweep.limit import Culprit, Limit
from turntap.analysis.sweep.steps import Median, Step

__all__ = ["Culprit", "Curve", "Curves", "Limit", "Median", "Step", "sweep_on"]
