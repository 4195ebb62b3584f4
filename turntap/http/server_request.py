# SHIM MODULE
from turntap.http.server import ServerRequest as ServerRequest  # isort: skip  # fmt: skip  # SHIM
