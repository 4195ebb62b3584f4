# SHIM MODULE
from turntap.workflows.demo.scenario import DemoStep as DemoStep  # isort: skip  # fmt: skip  # SHIM
from turntap.workflows.demo.scenario import run_demo as run_demo  # isort: skip  # fmt: skip  # SHIM
