"""Reads from a sweep's run how many tools a model on a stack can take.

A *curve* is one arm of the matrix at one value of each axis. Its *steps* are the sizes of the catalogue, and its
*limit* is the largest size that holds.
"""

from turntap.analysis.sweep.curves import Curve as Curve  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.sweep.curves import SweepResult as Curves  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.sweep.curves import read_sweep as sweep_on  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.sweep.limit import LimitCause as Culprit  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.sweep.steps import Median as Median  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.sweep.steps import SweepStep as Step  # isort: skip  # fmt: skip  # SHIM

__all__ = ["Culprit", "Curve", "Curves", "Median", "Step", "sweep_on"]  # SHIM
