# SHIM MODULE
from turntap.wire.apis import peek_model as peek_model  # isort: skip  # fmt: skip  # SHIM
