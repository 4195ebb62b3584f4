# SHIM MODULE
from turntap.wire.json_values import MAX_DEPTH as MAX_DEPTH  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import UnreadableError as UnreadableError  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import CutError as CutError  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import TooBigError as TooBigError  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import parse_json as parse_json  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import make_writable as make_writable  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import fix_surrogates as fix_surrogates  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import as_text as as_text  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import as_object as as_object  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import as_objects as as_objects  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import as_count as as_count  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import parse as parse  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import writable as writable  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import encodable as encodable  # noqa  # isort: skip  # fmt: skip  # SHIM
