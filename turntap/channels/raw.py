# SHIM MODULE
from turntap.channels.raw_prompt import NO_TEMPLATE as NO_TEMPLATE  # isort: skip  # fmt: skip  # SHIM
