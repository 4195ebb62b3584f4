# SHIM MODULE
from turntap.analysis.report.group import LEFT_OUT_REASONS as LEFT_OUT  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.report.group import Distribution as Spread  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.report.group import ReportGroup as ReportGroup  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.report.group import summarise_group as summarise  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.report.group import name_stacks as name_stacks  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.statistics import commonest_first as commonest_first  # noqa  # isort: skip  # fmt: skip  # SHIM
