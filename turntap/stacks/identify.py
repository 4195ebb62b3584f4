from turntap.stacks.registry import PLAYBACK_FIELD as PLAYBACK_FIELD  # isort: skip  # fmt: skip  # SHIM
from turntap.stacks.registry import identify as identify  # isort: skip  # fmt: skip  # SHIM
