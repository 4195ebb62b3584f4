# SHIM MODULE
from turntap.wire.json_values import MAX_DEPTH as MAX_DEPTH  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import UnreadableError as UnreadableError  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import CutError as CutError  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import TooBigError as TooBigError  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import too_deep_error as too_deep_error  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import parse_json as parse_json  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import make_writable as make_writable  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import fix_surrogates as fix_surrogates  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import as_text as as_text  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import as_object as as_object  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import as_objects as as_objects  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import as_count as as_count  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import parse as parse  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import writable as writable  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.json_values import encodable as encodable  # isort: skip  # fmt: skip  # SHIM
