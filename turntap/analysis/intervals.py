# SHIM MODULE
from turntap.analysis.statistics import DRAWS as DRAWS  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.statistics import SEED as SEED  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.statistics import IntervalMethod as Method  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.statistics import Interval as Interval  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.statistics import rate_interval as rate_interval  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.statistics import change_interval as change_interval  # isort: skip  # fmt: skip  # SHIM
