# SHIM MODULE
from turntap.proxy.channel_hooks import RewriteConfig as RewriteConfig  # isort: skip  # fmt: skip  # SHIM
from turntap.proxy.channel_hooks import RewriteConfig as Live  # noqa  # isort: skip  # fmt: skip  # SHIM
