"""Shows the results of `probe`, with a row for each check and a column for each server."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from turntap.render import markdown
from turntap.render.terminal import make_table, print_prose, print_trimmed
from turntap.replay.tasks.probe import CHECKS, CheckResult, ProbeResult
from turntap.text import one_line

_WORDS = {True: "yes", False: "no", None: "?"}
_STYLES = {True: "green", False: "red", None: "dim"}


def print_probes(console: Console, results: Sequence[ProbeResult]) -> None:
    table = make_table("", *("\n".join(_heading_lines(result)) + " " for result in results))
    table.columns[0].no_wrap = True
    for name, check in CHECKS.items():
        answers = [result.check_results[name] for result in results]
        table.add_row(check.title, *(Text(_cell(answer), _STYLES[answer.passed]) for answer in answers))
    print_trimmed(console, table)
    for result in results:
        checks = result.check_results.values()
        evidence = dict.fromkeys(each.evidence for each in checks if each.passed is False)
        if evidence:
            console.print(Text(f"\n{one_line(result.upstream)}, {one_line(result.model)}:", "blue"))
            for sentence in evidence:
                print_prose(console, one_line(sentence, 400), label="- ")


def probes_markdown(results: Sequence[ProbeResult]) -> str:
    rows = (
        [check.title, *(_cell(result.check_results[name]) for result in results)]
        for name, check in CHECKS.items()
    )
    return markdown.table(["check", *(", ".join(_heading_lines(result)) for result in results)], rows)


def _heading_lines(result: ProbeResult) -> list[str]:
    stack = " ".join(filter(None, (result.stack.name, result.stack.version)))
    address = [] if result.upstream == result.stack.name else [result.upstream.rpartition("://")[2]]
    return [one_line(line, 60) for line in (*address, stack, result.model)]


def _cell(answer: CheckResult) -> str:
    return _WORDS[answer.passed] + (f" ({answer.note})" if answer.note else "")
