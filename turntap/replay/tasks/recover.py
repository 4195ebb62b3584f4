# SHIM MODULE
from turntap.replay.tasks.turn import recover_text as recover_text  # isort: skip  # fmt: skip  # SHIM
