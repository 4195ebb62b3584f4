"""Reading a suite from a file or a folder, in either format, with the file and line of any mistake."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from turntap.errors import InputError
from turntap.files import read_json_values, read_text
from turntap.suites import bfcl, own_format
from turntap.suites.case import CaseError, ExpectedCall, SuiteCase, read_case_tools
from turntap.text import one_line
from turntap.wire.json_values import UnreadableError, make_writable
from turntap.wire.types import Json, Tool

STARTER = Path(__file__).with_name("starter.json")
_BETWEEN_ENTRIES = re.compile(r"[\s,\[\]]*")


class Suite(NamedTuple):
    cases: list[SuiteCase]
    skipped: list[str]  # BFCL's categories that cannot be scored here


def read_suite(spec: str | Path) -> Suite:
    """Read a file, a folder of them, or the built-in suite `starter`. Raise InputError at the first bad case."""
    path = STARTER if spec == "starter" else Path(spec).expanduser()
    files = sorted([*path.glob("*.json"), *path.glob("*.jsonl")]) if path.is_dir() else [path]
    cases: dict[str, SuiteCase] = {}
    skipped: list[str] = []
    for file in files:
        category = bfcl.file_category(file.stem)
        if bfcl.is_scored(category) or not file.exists():
            _read_file(file, cases, skipped)
        else:
            skipped.append(category)
    skipped = list(dict.fromkeys(skipped))
    if skipped and not cases:
        names = one_line(", ".join(skipped))
        raise InputError(f"BFCL's {names} cannot be scored here. Name a single-turn Python category.")
    if not cases:
        raise InputError(f"{path} holds no cases. Name a suite's file, BFCL's data folder, or `starter`.")
    return Suite(list(cases.values()), skipped)


def _read_file(path: Path, cases: dict[str, SuiteCase], skipped: list[str]) -> None:
    """Add the file's cases to `cases`, by id, and the categories that cannot be scored to `skipped`."""
    catalogue: list[Tool] = []
    load_answers = cache(partial(_read_bfcl_answers, path))
    for index, value in enumerate(_read_entries(path)):
        with _locate_errors(path, index, value) as entry:
            if entry.keys() == {"tools"}:  # a catalogue, for the cases after it
                catalogue = read_case_tools(entry["tools"])
                continue
            if "question" in entry and "expect" not in entry:  # one of BFCL's questions
                category = bfcl.question_category(entry)
                if not bfcl.is_scored(category):
                    skipped.append(category)
                    continue
                case = bfcl.read_case(entry, load_answers)
            elif "ground_truth" in entry:
                raise CaseError("It is one of BFCL's answers. Name the file of questions, one folder up.")
            else:
                case = own_format.read_case(entry, catalogue, f"case_{len(cases) + 1}")
            if case.id in cases:
                raise CaseError("An earlier case has the same id. Give each its own.")
            cases[case.id] = case


def _read_bfcl_answers(questions: Path) -> dict[str, list[ExpectedCall]]:
    path = questions.parent / bfcl.ANSWERS_FOLDER / questions.name
    if not path.exists():
        raise InputError(f"{questions} has no answers. Put them in {path}, as BFCL ships them.")
    answers = {}
    for index, value in enumerate(_read_entries(path)):
        with _locate_errors(path, index, value) as entry:
            answers[entry["id"]] = bfcl.read_answer(entry)  # which runs first, and checks the id
    return answers


def _read_entries(path: Path) -> list[Any]:
    """Read the items of a JSON array, or the lines of JSON Lines."""
    return [each for value in read_json_values(path) for each in (value if type(value) is list else [value])]


@contextmanager
def _locate_errors(path: Path, index: int, value: Any) -> Iterator[Json]:
    """Yield the entry as an object, and turn an error about it into an InputError with its file and line."""
    try:
        if type(value) is not dict:
            raise CaseError("It is not a JSON object. Write each case as one.")
        yield make_writable(value)
    except (CaseError, UnreadableError) as error:
        name = f", case {one_line(str(value['id']), 60)}" if type(value) is dict and value.get("id") else ""
        problem = error if isinstance(error, CaseError) else f"It {error}. Flatten it."
        raise InputError(f"{path}, line {_entry_line(path, index)}{name}: {problem}") from None


def _entry_line(path: Path, index: int) -> int:
    text, decoder = read_text(path), json.JSONDecoder()
    start = end = 0
    for current in range(index + 1):
        gap = _BETWEEN_ENTRIES.match(text, end)
        start = gap.end() if gap else end
        if current < index:
            _, end = decoder.raw_decode(text, start)
    return text.count("\n", 0, start) + 1
