# SHIM MODULE
from turntap.wire.apis.reply_writer import TextKind as TextKind  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.reply_writer import TextPiece as TextPiece  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.reply_writer import ReplyWriter as ReplyWriter  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.reply_writer import text_pieces as text_pieces  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.reply_writer import cached_tokens as cached_tokens  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.reply_writer import Part as Part  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.reply_writer import Piece as Piece  # noqa  # isort: skip  # fmt: skip  # SHIM
