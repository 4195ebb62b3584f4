"""Shows a gate's decision in the terminal, in Markdown and as JUnit XML."""

from collections.abc import Iterator
from xml.etree import ElementTree

from rich.console import Console
from rich.text import Text

from turntap.analysis.gate.decision import DecisionRow, GateDecision
from turntap.analysis.gate.warnings import GATE_HEADLINES
from turntap.analysis.statistics import format_points, percent
from turntap.analysis.warnings import GateVerdict
from turntap.render import markdown
from turntap.render.terminal import GridRow, print_grid, print_prose, print_warnings
from turntap.text import counted, one_line

_STYLES = {
    GateVerdict.PASS: "green",
    GateVerdict.FAIL: "red",
    GateVerdict.TOO_LITTLE_DATA: "yellow",
    None: "dim",
}
_MAX_CASES_NAMED = 5
_NONCHARACTERS = {0xFFFE: r"\ufffe", 0xFFFF: r"\uffff"}  # all that XML forbids and `one_line` lets through


def print_decision(console: Console, decision: GateDecision) -> None:
    for role, setting in _describe_sides(decision).items():
        print_prose(console, setting, label=Text(f"{role}  ", "dim"))
    console.print()
    bounded = _has_bounds(decision)
    rows = [
        GridRow(row.name, [*_cells(row, bounded), Text(_label(row.verdict), _STYLES[row.verdict])])
        for row in (*decision.rows, *decision.unchecked)
    ]
    print_grid(console, _headings(decision), rows)
    reasons = list(_list_reasons(decision))
    if reasons:
        console.print()
    for verdict, reason in reasons:
        mark = "✗ " if verdict is GateVerdict.FAIL else "? "
        print_prose(console, reason, label=Text(mark, _STYLES[verdict]))
    print_warnings(console, list(_list_warnings(decision)))
    console.print()
    label = Text(f"{_label(decision.verdict).upper()}  ", f"bold {_STYLES[decision.verdict]}")
    print_prose(console, _summarise(decision), label=label)


def decision_messages(decision: GateDecision) -> Iterator[str]:
    """Yield the warnings and the verdict, which go to stderr beside CSV or JSON Lines."""
    yield from (warning.message for warning in decision.blocking_warnings)
    yield from _list_warnings(decision)
    yield f"Gate: {_label(decision.verdict)}. {_summarise(decision)}"


def decision_markdown(decision: GateDecision) -> str:
    bounded = _has_bounds(decision)
    rows = (
        [row.name, *_cells(row, bounded), _label(row.verdict)]
        for row in (*decision.rows, *decision.unchecked)
    )
    sides = _describe_sides(decision)
    blocks = [
        markdown.heading(2, f"Gate: {_label(decision.verdict)}"),
        markdown.paragraph(_summarise(decision)),
        markdown.table(_headings(decision), rows),
        "\n".join(f"- {markdown.paragraph(reason)}" for _, reason in _list_reasons(decision)),
        *(f"**Warning.** {markdown.paragraph(warning)}" for warning in _list_warnings(decision)),
        markdown.paragraph(*(f"{role.capitalize()}: {setting}." for role, setting in sides.items())),
    ]
    return markdown.document(blocks)


def decision_junit(decision: GateDecision) -> str:
    """Return a test case for each row. Too little data is an error, because a skip would show green."""
    verdicts = [row.verdict for row in decision.rows]
    verdicts += [warning.verdict for warning in decision.blocking_warnings]
    totals = {
        "tests": str(len(verdicts)),
        "failures": str(verdicts.count(GateVerdict.FAIL)),
        "errors": str(verdicts.count(GateVerdict.TOO_LITTLE_DATA)),
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", {"name": "turntap gate"} | totals)
    for row in decision.rows:
        _add_test_case(suite, row.name, row.verdict, _explain_row(row))
    for warning in decision.blocking_warnings:
        _add_test_case(suite, warning.code, warning.verdict, warning.message)
    lines = [f"{role}: {setting}" for role, setting in _describe_sides(decision).items()]
    lines += _list_warnings(decision)
    ElementTree.SubElement(suite, "system-out").text = "\n".join(map(_xml_text, lines))
    ElementTree.indent(root)
    return str(ElementTree.tostring(root, "us-ascii", xml_declaration=True), "ascii")


def _add_test_case(suite: ElementTree.Element, name: str, verdict: GateVerdict | None, message: str) -> None:
    case = ElementTree.SubElement(suite, "testcase", classname="turntap.gate", name=_xml_text(name))
    if verdict is not GateVerdict.PASS:
        tag = "failure" if verdict is GateVerdict.FAIL else "error"
        ElementTree.SubElement(case, tag, type=str(verdict), message=_xml_text(message)).text = _xml_text(
            message
        )


def _xml_text(text: str) -> str:
    return one_line(text, 2000).translate(_NONCHARACTERS)


def _label(verdict: GateVerdict | None) -> str:
    return verdict.replace("_", " ") if verdict else "not checked"


def _describe_sides(decision: GateDecision) -> dict[str, str]:
    sides = {"candidate": decision.candidate, "reference": decision.reference}
    return {role: f"{side.run}: {side.setting}" for role, side in sides.items() if side}


def _headings(decision: GateDecision) -> list[str]:
    side = decision.candidate
    first = "measure" if not side.rows else "category" if side.suite else "rate"
    floor = ["floor>"] if _has_bounds(decision) else []
    return [first, f"{side.unit}s>", "before>", "now>", "change>", "budget>", *floor, "verdict"]


def _has_bounds(decision: GateDecision) -> bool:
    return any(row.floor is not None or row.ceiling is not None for row in decision.rows)


def _cells(row: DecisionRow, bounded: bool) -> list[str]:
    return [
        "-" if row.size is None else f"{row.size:,}",
        _format_value(row, row.reference),
        _format_value(row, row.candidate),
        _format_change(row),
        "-" if row.budget_points is None else f"{row.budget_points:g}",
        *([_format_bound(row)] if bounded else []),
    ]


def _format_change(row: DecisionRow) -> str:
    if row.change_points is None:
        return "-"
    if row.unit == "tools":
        return f"{row.change_points:+g}" if row.change_points else "0"
    return format_points(row.change_points)


def _format_bound(row: DecisionRow) -> str:
    if row.floor is not None:
        return f"{row.floor:g}"
    return "-" if row.ceiling is None else f"max {row.ceiling:g}"


def _explain_row(row: DecisionRow) -> str:
    if not row.broken_cases:
        return row.reason
    named = ", ".join(one_line(case, 60) for case in row.broken_cases[:_MAX_CASES_NAMED])
    more = len(row.broken_cases) - _MAX_CASES_NAMED
    return f"{row.reason} Broke: {named}{f' and {more:,} more' if more > 0 else ''}."


def _list_reasons(decision: GateDecision) -> Iterator[tuple[GateVerdict, str]]:
    """Yield each reason why the gate did not pass. Rows that have the same reason share a line."""
    yield from ((warning.verdict, warning.message) for warning in decision.blocking_warnings)
    names: dict[tuple[GateVerdict, str], list[str]] = {}
    for verdict in (GateVerdict.FAIL, GateVerdict.TOO_LITTLE_DATA):
        for row in decision.rows:
            if row.verdict is verdict:
                names.setdefault((verdict, _explain_row(row)), []).append(one_line(row.name, 60))
    yield from ((verdict, f"{', '.join(rows)}: {reason}") for (verdict, reason), rows in names.items())


def _list_warnings(decision: GateDecision) -> Iterator[str]:
    """Yield a sentence for each kind of warning that does not block."""
    for code in GATE_HEADLINES:
        warnings = [warning for warning in decision.warnings if warning.code == code and not warning.blocking]
        if warnings:
            rows = ", ".join(f"{one_line(warning.subject, 60)} ({warning.detail})" for warning in warnings)
            yield f"{warnings[0].headline}: {rows}."


def _summarise(decision: GateDecision) -> str:
    verdicts = [row.verdict for row in decision.rows]
    bounded = _has_bounds(decision)
    words = {
        GateVerdict.FAIL: "failed" if bounded else "over budget",
        GateVerdict.TOO_LITTLE_DATA: "not judged",
        GateVerdict.PASS: "passed" if bounded else "within budget",
    }
    parts = [f"{verdicts.count(each):,} {words[each]}" for each in GateVerdict if each in verdicts]
    if decision.blocking_warnings:
        parts.append(f"and {counted(len(decision.blocking_warnings), 'other reason')} not to ship")
    return " ".join([f"Of {counted(len(verdicts), 'row')}: {', '.join(parts)}.", *list_omissions(decision)])


def list_omissions(decision: GateDecision) -> Iterator[str]:
    """Yield what the verdict leaves out and might be wrong: rows that are or may be worse, and execution."""
    side = decision.candidate
    worse = [row for row in decision.unchecked if side.loss(row.name, row.change_points) > 0]
    if worse:
        yield f"Worse, and not checked: {_name_with_values(worse)}."
    # Without the reference's value, any row that is not perfect may be worse.
    unknown = [
        row
        for row in decision.unchecked
        if decision.reference
        and row.reference is None
        and row.candidate != (0 if side.lower_is_better(row.name) else 1)
    ]
    if unknown:
        yield f"Not in the reference, and not checked: {_name_with_values(unknown)}."
    if any(warning.code == "not_executed" and not warning.blocking for warning in decision.warnings):
        yield "No call was executed."


def _name_with_values(rows: list[DecisionRow]) -> str:
    return ", ".join(f"{one_line(row.name, 60)} (now {_format_value(row, row.candidate)})" for row in rows)


def _format_value(row: DecisionRow, value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:g} tools" if row.unit == "tools" else percent(value, 1)
