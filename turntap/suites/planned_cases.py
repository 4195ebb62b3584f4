# SHIM MODULE
from turntap.suites.case import plan_cases as plan_cases  # isort: skip  # fmt: skip  # SHIM
from turntap.suites.case import merge_plans as merge_plans  # isort: skip  # fmt: skip  # SHIM
from turntap.suites.case import read_planned_cases as read_planned_cases  # isort: skip  # fmt: skip  # SHIM
