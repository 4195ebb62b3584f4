# SHIM MODULE
from turntap.classify.catalogue import Cause as Cause  # isort: skip  # fmt: skip  # SHIM
from turntap.stacks.registry import STACK_RULES  # isort: skip  # fmt: skip  # SHIM

sign_in = STACK_RULES.match_error  # fmt: skip  # SHIM
