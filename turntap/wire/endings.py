# SHIM MODULE
from turntap.wire.exchange import ending_of as ending_of  # noqa  # isort: skip  # fmt: skip  # SHIM
