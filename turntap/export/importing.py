# SHIM MODULE
from turntap.export.file_import import read_file as read_file  # isort: skip  # fmt: skip  # SHIM
