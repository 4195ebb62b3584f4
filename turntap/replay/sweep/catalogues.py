# SHIM MODULE
from turntap.replay.tasks.sweep.catalogues import BUILT_IN_CASES as BUILT_IN_CASES  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.sweep.catalogues import MAX_REQUESTS as MAX_REQUESTS  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.sweep.catalogues import MAX_LISTINGS as MAX_LISTINGS  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.sweep.catalogues import select_sweep_cases as choose_cases  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.sweep.catalogues import expand_cases as expand_cases  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.sweep.catalogues import BUILT_IN_CASES as OWN_CASES  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.sweep.catalogues import select_sweep_cases as targets  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.sweep.catalogues import expand_cases as expand  # noqa  # isort: skip  # fmt: skip  # SHIM
