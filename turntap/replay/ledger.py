# SHIM MODULE
from turntap.replay.run_writer import SendTotals as SendTotals  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.run_writer import ExchangeSink as ExchangeSink  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.run_writer import RunWriter as RunWriter  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.run_writer import open_run_writer as open_run_writer  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.run_writer import SendTotals as Result  # noqa  # isort: skip  # fmt: skip  # SHIM
