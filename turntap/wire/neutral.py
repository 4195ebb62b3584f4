# SHIM MODULE
from turntap.wire.types import Json as Json  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.types import Api as Api  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.types import Finish as Finish  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.types import Tool as Tool  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.types import ToolCall as ToolCall  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.types import Message as Message  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.types import Request as Request  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.types import Reply as Reply  # isort: skip  # fmt: skip  # SHIM
