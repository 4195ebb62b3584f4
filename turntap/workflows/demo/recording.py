# SHIM MODULE
from turntap.workflows.demo.scenario import RECORDING as RECORDING  # isort: skip  # fmt: skip  # SHIM
from turntap.workflows.demo.scenario import recorded_stacks as recorded_stacks  # isort: skip  # fmt: skip  # SHIM
from turntap.workflows.demo.scenario import serve_recording as serve_recording  # isort: skip  # fmt: skip  # SHIM
