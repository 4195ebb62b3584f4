# SHIM MODULE
from turntap.wire.apis.reply_writer import TextKind as TextKind  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.reply_writer import TextPiece as TextPiece  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.reply_writer import ReplyWriter as ReplyWriter  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.reply_writer import text_pieces as text_pieces  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.reply_writer import cached_tokens as cached_tokens  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.reply_writer import Part as Part  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.reply_writer import Piece as Piece  # isort: skip  # fmt: skip  # SHIM
