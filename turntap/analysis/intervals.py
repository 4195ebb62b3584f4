# SHIM MODULE
from turntap.analysis.statistics import DRAWS as DRAWS  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.statistics import SEED as SEED  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.statistics import IntervalMethod as Method  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.statistics import Interval as Interval  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.statistics import rate_interval as rate_interval  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.statistics import change_interval as change_interval  # noqa  # isort: skip  # fmt: skip  # SHIM
