"""Scores: whether each call was the right one, by the answer key that its exchange carries.

The *AST score* matches calls against the key. The *executable score* runs them on the user's provider.
"""

from turntap.analysis.scores.case_score import CaseScore as Row  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.scores.run_scores import ALL_CATEGORIES as ALL  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.scores.run_scores import ScoreGroup as Group  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.scores.run_scores import RunScores as Scores  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.scores.run_scores import score_run as score_run  # noqa  # isort: skip  # fmt: skip  # SHIM
