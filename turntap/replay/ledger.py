# SHIM MODULE
from turntap.replay.run_writer import SendTotals as SendTotals  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.run_writer import RunWriter as RunWriter  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.run_writer import open_run_writer as open_run_writer  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.run_writer import SendTotals as Result  # noqa  # isort: skip  # fmt: skip  # SHIM
