"""Reading a suite from a file or a folder."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from turntap.errors import InputError
from turntap.files import read_json_values, read_text
from turntap.suites import bfcl, own_format
from turntap.suites.case import CaseError, ExpectedCall, SuiteCase, checked_tools
from turntap.text import one_line
from turntap.wire.json_values import UnreadableError, make_writable
from turntap.wire.types import Json, Tool

STARTER = Path(__file__).with_name("starter.json")
_BETWEEN_ENTRIES = re.compile(r"[\s,\[\]]*")


class Suite(NamedTuple):
    cases: list[SuiteCase]
    skipped: list[str]  # BFCL's categories that cannot be scored here


def read_suite(spec: str | Path) -> Suite:
    """A file, a folder of them, or the word `starter`. Raises InputError at the first bad case."""
    path = STARTER if spec == "starter" else Path(spec).expanduser()
    files = sorted([*path.glob("*.json"), *path.glob("*.jsonl")]) if path.is_dir() else [path]
    cases: dict[str, SuiteCase] = {}
    skipped: list[str] = []
    for file in files:
        category = bfcl.category_of_file(file.stem)
        if bfcl.is_scored(category) or not file.exists():
            _read_file(file, cases, skipped)
        else:
            skipped.append(category)
    skipped = list(dict.fromkeys(skipped))
    if skipped and not cases:
        raise InputError(
            f"BFCL's {one_line(', '.join(skipped))} cannot be scored here. Name a single-turn Python category."
        )
    if not cases:
        raise InputError(f"{path} holds no cases. Name a suite's file, BFCL's data folder, or `starter`.")
    return Suite(list(cases.values()), skipped)


def _read_file(path: Path, cases: dict[str, SuiteCase], skipped: list[str]) -> None:
    catalogue: list[Tool] = []
    answers = cache(partial(_read_answers, path))
    for at, value in enumerate(_values(path)):
        with _entry(path, at, value) as entry:
            if own_format.is_catalogue(entry):
                catalogue = checked_tools(entry["tools"])
                continue
            if not bfcl.is_question(entry):
                if "ground_truth" in entry:
                    raise CaseError(
                        "It is one of BFCL's answers. Name the file of questions, a folder above."
                    )
                case = own_format.read_case(entry, catalogue, f"case_{len(cases) + 1}")
            elif bfcl.is_scored(category := bfcl.category_of(entry)):
                case = _bfcl_case(entry, category, answers)
            else:
                skipped.append(category)
                continue
            if cases.setdefault(case.id, case) is not case:
                raise CaseError("An earlier case has the same id. Give each its own.")


def _bfcl_case(
    question: Json, category: str, answers: Callable[[], dict[str, list[ExpectedCall]]]
) -> SuiteCase:
    if not bfcl.needs_answer(category):
        return bfcl.read_case(question, None)
    if question["id"] not in answers():
        raise CaseError(f"No entry in {bfcl.ANSWERS}/ has its id. Add its answer there.")
    return bfcl.read_case(question, answers()[question["id"]])


def _read_answers(questions: Path) -> dict[str, list[ExpectedCall]]:
    path = questions.parent / bfcl.ANSWERS / questions.name
    if not path.exists():
        raise InputError(f"{questions} has no answers. Put them in {path}, as BFCL ships them.")
    answers = {}
    for at, value in enumerate(_values(path)):
        with _entry(path, at, value) as entry:
            calls = bfcl.read_answer(entry)
            answers[entry["id"]] = calls
    return answers


def _values(path: Path) -> list[Any]:
    """A JSON array and JSON Lines read alike."""
    return [each for value in read_json_values(path) for each in (value if type(value) is list else [value])]


@contextmanager
def _entry(path: Path, at: int, value: Any) -> Iterator[Json]:
    """Whatever is wrong with it is told with its place."""
    try:
        if type(value) is not dict:
            raise CaseError("It is not a JSON object. Write each case as one.")
        yield make_writable(value)
    except (CaseError, UnreadableError) as error:
        name = f", case {one_line(str(value['id']), 60)}" if type(value) is dict and value.get("id") else ""
        problem = error if isinstance(error, CaseError) else f"It {error}. Flatten it."
        raise InputError(f"{path}, line {_line_of(path, at)}{name}: {problem}") from None


def _line_of(path: Path, index: int) -> int:
    text, decoder = read_text(path), json.JSONDecoder()
    start = end = 0
    for at in range(index + 1):
        gap = _BETWEEN_ENTRIES.match(text, end)
        start = gap.end() if gap else end
        if at < index:
            end = decoder.raw_decode(text, start)[1]
    return text.count("\n", 0, start) + 1
