# SHIM MODULE
from turntap.replay.resumable_run import ResumableRun as ResumableRun  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.resumable_run import ResumableRun as Batch  # noqa  # isort: skip  # fmt: skip  # SHIM
