# SHIM MODULE
from turntap.replay.tasks.shrink.shrinker import ShrinkResult as ShrinkResult  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.shrink.shrinker import is_same_failure as is_same_failure  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.shrink.shrinker import Shrinker as Shrinker  # isort: skip  # fmt: skip  # SHIM
from turntap.replay.tasks.shrink.shrinker import ShrinkResult as Shrunk  # noqa  # isort: skip  # fmt: skip  # SHIM
