# SHIM MODULE
from turntap.suites.answer_key import ANSWER_KEY_NOTE as NOTE  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.suites.answer_key import AnswerKey as AnswerKey  # isort: skip  # fmt: skip  # SHIM
from turntap.suites.answer_key import signature as signature  # isort: skip  # fmt: skip  # SHIM
