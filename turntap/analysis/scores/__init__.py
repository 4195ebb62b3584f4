"""Whether each call was the right one, by the answer key that its exchange carries."""

from turntap.analysis.scores.rows import Row
from turntap.analysis.scores.table import ALL, Group, Scores, pass_rate, score_run

__all__ = ["ALL", "Group", "Row", "Scores", "pass_rate", "score_run"]
