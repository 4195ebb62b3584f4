# SHIM MODULE
from turntap.channels.draft import RewriteOptions as RewriteOptions  # isort: skip  # fmt: skip  # SHIM
