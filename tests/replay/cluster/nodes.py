# SHIM MODULE
from tests.replay.engines.ray.nodes import LOOPBACK as LOOPBACK  # noqa  # isort: skip  # fmt: skip  # SHIM
from tests.replay.engines.ray.nodes import ray_cluster as ray_cluster  # noqa  # isort: skip  # fmt: skip  # SHIM
