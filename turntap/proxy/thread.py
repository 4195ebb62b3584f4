# SHIM MODULE
from turntap.proxy.proxy import proxy_in_thread as proxy_in_thread  # isort: skip  # fmt: skip  # SHIM
