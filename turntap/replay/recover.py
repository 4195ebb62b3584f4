# SHIM MODULE
from turntap.replay.tasks.recover import recover_text as recover_text  # isort: skip  # fmt: skip  # SHIM
