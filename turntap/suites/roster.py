# SHIM MODULE
from turntap.suites.planned_cases import PlannedCase as Entry  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.suites.planned_cases import plan_cases as roster  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.suites.planned_cases import merge_plans as joined  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.suites.planned_cases import read_planned_cases as entries  # noqa  # isort: skip  # fmt: skip  # SHIM
