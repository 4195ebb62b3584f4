# SHIM MODULE
import turntap.replay.engines.ray.driver  # noqa  # SHIM
