# SHIM MODULE
from turntap.wire.apis.ollama import OLLAMA_OPTIONS as OLLAMA_OPTIONS  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.translation import Translation as Translation  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis import to_chat as to_chat  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.translation import allowed_names as allowed_names  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.translation import schema_format as schema_format  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.translation import answer_schema as answer_schema  # noqa  # isort: skip  # fmt: skip  # SHIM
