# SHIM MODULE
from tests.replay.engines.ray.nodes import LOOPBACK as LOOPBACK  # isort: skip  # fmt: skip  # SHIM
from tests.replay.engines.ray.nodes import ray_cluster as ray_cluster  # isort: skip  # fmt: skip  # SHIM
