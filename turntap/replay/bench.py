# SHIM MODULE
from turntap.replay.tasks.bench import BenchRun as BenchRun  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.bench import arms_with_models as arms_with_models  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.bench import BenchRun as Bench  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.bench import arms_with_models as named_arms  # noqa  # isort: skip  # fmt: skip  # SHIM
