# SHIM MODULE
from turntap.replay.recorded_request import RecordedRequest as RecordedRequest  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.recorded_request import load_recorded_request as load_recorded_request  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.recorded_request import load_recorded_request as load_source  # noqa  # isort: skip  # fmt: skip  # SHIM
