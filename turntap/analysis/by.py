# SHIM MODULE
from turntap.analysis import GroupBy as By  # noqa  # isort: skip  # fmt: skip  # SHIM
