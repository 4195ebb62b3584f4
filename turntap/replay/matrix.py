# SHIM MODULE
from turntap.replay.plan import Matrix as Matrix  # isort: skip  # fmt: skip  # SHIM
