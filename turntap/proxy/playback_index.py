# SHIM MODULE
from turntap.proxy.playback import PlaybackIndex as PlaybackIndex  # isort: skip  # fmt: skip  # SHIM
