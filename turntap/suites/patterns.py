# SHIM MODULE
from turntap.suites.own_format import example as example  # isort: skip  # fmt: skip  # SHIM
from turntap.suites.own_format import example_members as example_members  # isort: skip  # fmt: skip  # SHIM
