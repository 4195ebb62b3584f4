# SHIM MODULE
from turntap.analysis.warnings import FEW_EPISODES as FEW_EPISODES  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.warnings import HEADLINES as HEADLINES  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.warnings import ReportWarning as Caution  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.warnings import sort_by_severity as gravest_first  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.warnings import run_warnings as about_run  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.warnings import _BLOCKING_CODES as LOUD  # noqa  # isort: skip  # fmt: skip  # SHIM
