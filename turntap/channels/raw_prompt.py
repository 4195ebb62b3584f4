# SHIM MODULE
from turntap.channels.draft import NO_TEMPLATE as NO_TEMPLATE  # isort: skip  # fmt: skip  # SHIM
