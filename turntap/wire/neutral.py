# SHIM MODULE
from turntap.wire.types import Json as Json  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.types import Api as Api  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.types import Finish as Finish  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.types import Tool as Tool  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.types import ToolCall as ToolCall  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.types import Message as Message  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.types import Request as Request  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.types import Reply as Reply  # noqa  # isort: skip  # fmt: skip  # SHIM
