"""Ground truth: cases, their formats, and whether a call was the right one.

A *case* is a question with its tools and the calls that answer it. A multi-turn case has several *rounds*, each
opened by the user, and in each the model may take several *steps*. Only `files` and `loading` do I/O.
"""

from turntap.suites.case import Case, Expected, Round, Rules, choose, suite_hash

__all__ = ["Case", "Expected", "Round", "Rules", "choose", "suite_hash"]
