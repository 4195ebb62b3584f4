# SHIM MODULE
from turntap.channels.response_cache import PreviousResponseCache as Memory  # noqa  # isort: skip  # fmt: skip  # SHIM
