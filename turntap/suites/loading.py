# SHIM MODULE
from turntap.suites.provider import load_provider as load_provider  # noqa  # isort: skip  # fmt: skip  # SHIM
