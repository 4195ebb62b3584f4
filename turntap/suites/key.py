# SHIM MODULE
from turntap.suites.answer_key import ANSWER_KEY_NOTE as NOTE  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.suites.answer_key import AnswerKey as AnswerKey  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.suites.answer_key import signature as signature  # noqa  # isort: skip  # fmt: skip  # SHIM
