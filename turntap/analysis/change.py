# SHIM MODULE
from turntap.analysis.compare.change import MIN_EPISODES as LEAST_EPISODES  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.compare.change import Significance as Reading  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.compare.change import RateChange as Change  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.compare.change import paired_change as paired_change  # noqa  # isort: skip  # fmt: skip  # SHIM
