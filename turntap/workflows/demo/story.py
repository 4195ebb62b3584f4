# SHIM MODULE
from turntap.workflows.demo.scenario import DemoStep as DemoStep  # isort: skip  # fmt: skip  # SHIM
from turntap.workflows.demo.scenario import run_demo as run_demo  # isort: skip  # fmt: skip  # SHIM
from turntap.workflows.demo.scenario import Step as Step  # isort: skip  # fmt: skip  # SHIM
from turntap.workflows.demo.scenario import tell_story as tell_story  # isort: skip  # fmt: skip  # SHIM
