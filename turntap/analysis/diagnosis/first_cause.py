# SHIM MODULE
from turntap.classify.first_cause import first_cause as first_cause  # isort: skip  # fmt: skip  # SHIM
