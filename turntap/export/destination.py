# SHIM MODULE
from turntap.export.output import create_file as new_file  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.export.output import create_folder as new_folder  # noqa  # isort: skip  # fmt: skip  # SHIM
