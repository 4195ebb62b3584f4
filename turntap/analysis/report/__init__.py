"""Reports: the outcomes, rates, times and tokens of a run's turns, group by group.

A *group* is a set of turns that is reported together: by default one arm on one stack version, or else the turns
that share each `GroupBy` value. `build` divides turns into groups, and `group` counts one.
"""

from turntap.analysis.report.build import Report as Report  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.report.build import build_report as build_report  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.report.build import report_runs as report_on  # noqa  # isort: skip  # fmt: skip  # SHIM
