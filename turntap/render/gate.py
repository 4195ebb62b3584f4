"""A gate's decision, for the terminal, Markdown and JUnit."""

from collections.abc import Iterator
from xml.etree import ElementTree

from rich.console import Console
from rich.text import Text

from turntap.analysis.gate.decide import ADVICE, Decision, Row
from turntap.analysis.gate.summary import Ruling
from turntap.analysis.rates import percent
from turntap.render import figures, grid, markdown
from turntap.render.notes import print_note, print_warnings
from turntap.text import counted, one_line

_STYLES = {Ruling.PASS: "green", Ruling.FAIL: "red", Ruling.TOO_LITTLE_DATA: "yellow"}
_MOST_CASES_NAMED = 5
_NONCHARACTERS = {0xFFFE: r"\ufffe", 0xFFFF: r"\uffff"}  # all that XML forbids and `one_line` lets through


def print_decision(console: Console, decision: Decision) -> None:
    for role, words in _sides(decision):
        print_note(console, words, label=Text(f"{role}  ", "dim"))
    console.print()
    rows = [
        grid.Row(row.name, [*_cells(row), Text(_words(row.verdict), _STYLES[row.verdict])])
        for row in decision.rows
    ]
    grid.print_grid(console, _headings(decision), rows)
    if reasons := list(_why(decision)):
        console.print()
    for verdict, why in reasons:
        print_note(console, why, label=Text("✗ " if verdict is Ruling.FAIL else "? ", _STYLES[verdict]))
    print_warnings(console, list(_warnings(decision)))
    console.print()
    label = Text(f"{_words(decision.verdict).upper()}  ", f"bold {_STYLES[decision.verdict]}")
    print_note(console, _tally(decision), label=label)


def beside_the_rows(decision: Decision) -> Iterator[str]:
    yield from (doubt.message for doubt in decision.doubts)
    yield from _warnings(decision)
    yield f"Gate: {_words(decision.verdict)}. {_tally(decision)}"


def decision_markdown(decision: Decision) -> str:
    rows = ([row.name, *_cells(row), _words(row.verdict)] for row in decision.rows)
    return markdown.document(
        [
            markdown.heading(2, f"Gate: {_words(decision.verdict)}"),
            markdown.paragraph(_tally(decision)),
            markdown.table(_headings(decision), rows),
            "\n".join(f"- {markdown.paragraph(why)}" for _, why in _why(decision)),
            *(f"**Warning.** {markdown.paragraph(warning)}" for warning in _warnings(decision)),
            markdown.paragraph(*(f"{role.capitalize()}: {words}." for role, words in _sides(decision))),
        ]
    )


def decision_junit(decision: Decision) -> str:
    """Too little data is an error. A skip would show green."""
    checks = [(row.name, row.verdict, _explain(row)) for row in decision.rows]
    checks += [(doubt.code, doubt.verdict, doubt.message) for doubt in decision.doubts]
    verdicts = [verdict for _, verdict, _ in checks]
    totals = {
        "tests": str(len(checks)),
        "failures": str(verdicts.count(Ruling.FAIL)),
        "errors": str(verdicts.count(Ruling.TOO_LITTLE_DATA)),
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", {"name": "turntap gate"} | totals)
    for name, verdict, message in checks:
        case = ElementTree.SubElement(suite, "testcase", classname="turntap.gate", name=_xml_text(name))
        if verdict is not Ruling.PASS:
            tag = "failure" if verdict is Ruling.FAIL else "error"
            ElementTree.SubElement(case, tag, type=verdict, message=_xml_text(message)).text = _xml_text(
                message
            )
    said = [*(f"{role}: {words}" for role, words in _sides(decision)), *_warnings(decision)]
    ElementTree.SubElement(suite, "system-out").text = "\n".join(map(_xml_text, said))
    ElementTree.indent(root)
    return str(ElementTree.tostring(root, "us-ascii", xml_declaration=True), "ascii")


def _xml_text(text: str) -> str:
    return one_line(text, 2000).translate(_NONCHARACTERS)


def _words(verdict: Ruling) -> str:
    return verdict.replace("_", " ")


def _sides(decision: Decision) -> Iterator[tuple[str, str]]:
    for role, side in (("candidate", decision.candidate), ("reference", decision.reference)):
        yield role, f"{side.run}: {side.setting}"


def _headings(decision: Decision) -> list[str]:
    first = "category" if decision.candidate.suite else "rate"
    return [first, f"{decision.candidate.unit}s>", "before>", "now>", "change>", "budget>", "verdict"]


def _cells(row: Row) -> list[str]:
    return [
        "-" if row.size is None else f"{row.size:,}",
        *("-" if rate is None else percent(rate, 1) for rate in (row.reference, row.candidate)),
        "-" if row.change is None else figures.points(row.change),
        "-" if row.budget is None else f"{row.budget:g}",
    ]


def _explain(row: Row) -> str:
    if not row.broken:
        return row.reason
    named = ", ".join(one_line(case, 60) for case in row.broken[:_MOST_CASES_NAMED])
    more = len(row.broken) - _MOST_CASES_NAMED
    return f"{row.reason} Broke: {named}{f' and {more:,} more' if more > 0 else ''}."


def _why(decision: Decision) -> Iterator[tuple[Ruling, str]]:
    """Rows that share a reason share a line."""
    yield from ((doubt.verdict, doubt.message) for doubt in decision.doubts)
    names: dict[tuple[Ruling, str], list[str]] = {}
    for verdict in (Ruling.FAIL, Ruling.TOO_LITTLE_DATA):
        for row in decision.rows:
            if row.verdict is verdict:
                names.setdefault((verdict, _explain(row)), []).append(one_line(row.name, 60))
    yield from ((verdict, f"{', '.join(rows)}: {reason}") for (verdict, reason), rows in names.items())


def _warnings(decision: Decision) -> Iterator[str]:
    for code, headline in ADVICE.items():
        if rows := [
            f"{one_line(each.row, 60)} ({each.detail})" for each in decision.warnings if each.code == code
        ]:
            yield f"{headline.format(unit=decision.reference.unit)}: {', '.join(rows)}."


def _tally(decision: Decision) -> str:
    verdicts = [row.verdict for row in decision.rows]
    words = {Ruling.FAIL: "over budget", Ruling.TOO_LITTLE_DATA: "not judged", Ruling.PASS: "within budget"}
    parts = [f"{verdicts.count(each):,} {words[each]}" for each in Ruling if each in verdicts]
    aside = f", and {counted(len(decision.doubts), 'other reason')} not to ship" if decision.doubts else ""
    return f"Of {counted(len(verdicts), 'row')}: {', '.join(parts)}{aside}."
