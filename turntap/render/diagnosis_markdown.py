"""Diagnoses and their verification in Markdown, as for a bug report."""

from collections.abc import Iterator, Sequence
from textwrap import indent

from turntap.analysis.diagnosis import Diagnoses
from turntap.analysis.diagnosis.verification import Verification
from turntap.render import diagnosis_words as words
from turntap.render.figures import listed
from turntap.render.markdown import document, heading, paragraph, prose, table
from turntap.stacks.fixes import Step
from turntap.text import printable


def diagnoses_markdown(found: Diagnoses, made: Verification | None = None) -> str:
    return document([*_diagnoses(found), *(_verification(made) if made else ())])


def _diagnoses(found: Diagnoses) -> Iterator[str]:
    if not found.diagnoses:
        yield prose(words.all_clear(found))
    for each in found.diagnoses:
        yield heading(2, each.headline)
        yield paragraph(f"{words.share(each, found)} · {words.FAULTS[each.blame]} · {words.setting(each)}")
        yield f"**Evidence.** {prose(words.evidence(each))}"
        yield "**Examples.** " + ", ".join(f"`{turn}`" for turn in words.examples(each))
        if runs := words.runs(each, found):
            yield f"**In runs.** {paragraph(runs)}"
        yield _fix(each.steps)
    yield from map(prose, found.notes)


def _verification(made: Verification) -> Iterator[str]:
    rows = [[*words.cells(each, made), listed(each.faults)] for each in (made.control, *made.channels)]
    yield heading(2, words.scope(made))
    yield table([*words.HEADINGS, words.STILL_WRONG], rows)
    yield paragraph(words.rule(made))
    for each in made.recovered:
        yield from (paragraph(words.sent_again(each)), _code(each.text.strip()), paragraph(each.reading))
        yield _fix(each.steps)
    yield from map(paragraph, [*made.notes, words.conclusion(made)])
    yield _code(made.command or "")


def _fix(steps: Sequence[Step]) -> str:
    blocks = (block for advice, commands in steps for block in (prose(advice), _code("\n".join(commands))))
    return f"**Fix.** {document(blocks)}"


def _code(text: str) -> str:
    """Indented, so that nothing in it can close it."""
    return indent(printable(text), "    ")
