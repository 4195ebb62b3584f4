# SHIM MODULE
from turntap.wire.apis import peek_model as peek_model  # noqa  # isort: skip  # fmt: skip  # SHIM
