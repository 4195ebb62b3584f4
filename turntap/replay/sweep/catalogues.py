# SHIM MODULE
from turntap.replay.tasks.sweep.catalogues import BUILT_IN_CASES as BUILT_IN_CASES  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.sweep.catalogues import MAX_REQUESTS as MAX_REQUESTS  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.sweep.catalogues import MAX_LISTINGS as MAX_LISTINGS  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.sweep.catalogues import choose_cases as choose_cases  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.sweep.catalogues import expand_cases as expand_cases  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.sweep.catalogues import BUILT_IN_CASES as OWN_CASES  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.sweep.catalogues import choose_cases as targets  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.sweep.catalogues import expand_cases as expand  # noqa  # isort: skip  # fmt: skip  # SHIM
