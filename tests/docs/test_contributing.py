import re
from pathlib import Path
from textwrap import dedent

PAGE = (Path(__file__).parents[2] / "docs" / "contributing.md").read_text(encoding="utf-8")


def test_the_example_stack_has_every_part():
    section = PAGE.partition("## Add a stack")[2]
    names = {}
    exec(dedent(re.search(r"(?s)```python\n(.*?) *```", section)[1]), names)
    assert names["ACME"].name == "acme"
