# SHIM MODULE
from turntap.export.file_import import read_file as read_file  # noqa  # isort: skip  # fmt: skip  # SHIM
