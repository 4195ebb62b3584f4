"""Reading a suite from a file or a folder, in either format, with the file and line of any mistake."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from turntap.errors import InputError
from turntap.files import read_json_values, read_text
from turntap.suites import bfcl, bfcl_multi_turn, bfcl_package, own_format
from turntap.suites.case import CaseError, MatchRules, SuiteCase, choose_cases, read_case_tools
from turntap.text import one_line
from turntap.wire.json_values import UnreadableError, make_writable
from turntap.wire.types import Json, Tool

T = TypeVar("T")

STARTER = Path(__file__).with_name("starter.json")
_BETWEEN_ENTRIES = re.compile(r"[\s,\[\]]*")


class Suite(NamedTuple):
    cases: list[SuiteCase]
    # BFCL's categories that cannot be scored here, and multi-turn ones that were not asked for.
    skipped: list[str]

    def describe_skipped(self) -> str:
        """Say what was left out, and how to get the part of it that can run."""
        unscored = one_line(", ".join(name for name in self.skipped if not bfcl.is_multi_turn(name)), 400)
        sentences = [f"Skipping what turntap cannot score: {unscored}."] if unscored else []
        if any(map(bfcl.is_multi_turn, self.skipped)):
            sentences.append("For the multi-turn sets too, add --category single_turn --category multi_turn.")
        return " ".join(sentences)


def load_cases(
    spec: str | Path,
    categories: Sequence[str] = (),
    ids: Sequence[str] = (),
    sample: int | None = None,
    seed: int = 0,
) -> Suite:
    """Read a suite, and choose from it: the cases of these categories and those with these ids, or a sample of them."""
    id_categories = {each.rpartition("_")[0] for each in ids}

    def is_asked_for(category: str) -> bool:
        return category in id_categories or any(
            n == category or bfcl.in_group(category, n) for n in categories
        )

    cases, skipped = read_suite(spec, is_asked_for)
    known = {case.id for case in cases}
    if unknown := next((each for each in ids if each not in known), None):
        raise InputError(f"The suite has no case {one_line(unknown)}. Give an `id` such as {cases[0].id}.")
    if categories or ids:
        present = dict.fromkeys(case.category for case in cases)
        of_bfcl = dict.fromkeys(case.category for case in cases if case.rules is MatchRules.BFCL)
        chosen = set()
        for name in categories:
            members = [name] if name in present else [each for each in of_bfcl if bfcl.in_group(each, name)]
            if not members:
                choices = one_line(", ".join([*present, *filter(bfcl.is_multi_turn, skipped)]), 600)
                raise InputError(f"The suite has no category {one_line(name)}. Name one of: {choices}.")
            chosen.update(members)
        named = set(ids)
        cases, skipped = [case for case in cases if case.category in chosen or case.id in named], []
    return Suite(choose_cases(cases, (), sample, seed), skipped)


def read_suite(spec: str | Path, is_asked_for: Callable[[str], bool] = lambda category: False) -> Suite:
    """Read a file, a folder of them, `starter` or `bfcl-eval`. Raise InputError at the first bad case.

    BFCL's multi-turn sets need its package. So one is read only if `is_asked_for`, or if `spec` holds nothing else.
    """
    path = _find_suite(spec)
    suite = _read_files(path, is_asked_for)
    if not suite.cases and any(map(bfcl.is_multi_turn, suite.skipped)):
        suite = _read_files(path, bfcl.is_multi_turn)
    if suite.skipped and not suite.cases:
        names = one_line(", ".join(suite.skipped))
        raise InputError(f"BFCL's {names} cannot be scored here. Name a Python or multi-turn category.")
    if not suite.cases:
        raise InputError(f"{path} holds no cases. Name a suite's file, BFCL's data folder, or `starter`.")
    return suite


def _find_suite(spec: str | Path) -> Path:
    path = STARTER if spec == "starter" else Path(spec).expanduser()
    return bfcl_package.data_folder() if spec == bfcl_package.NAME and not path.exists() else path


def _read_files(path: Path, is_asked_for: Callable[[str], bool]) -> Suite:
    def is_read(category: str) -> bool:
        return is_asked_for(category) if bfcl.is_multi_turn(category) else bfcl.is_scored(category)

    files = sorted([*path.glob("*.json"), *path.glob("*.jsonl")]) if path.is_dir() else [path]
    cases: dict[str, SuiteCase] = {}
    skipped: list[str] = []
    for file in files:
        category = bfcl.file_category(file.stem)
        if is_read(category) or not file.exists():
            _read_file(file, is_read, cases, skipped)
        else:
            skipped.append(category)
    return Suite(list(cases.values()), list(dict.fromkeys(skipped)))


def _read_file(
    path: Path, is_read: Callable[[str], bool], cases: dict[str, SuiteCase], skipped: list[str]
) -> None:
    """Add the file's cases to `cases`, by id, and BFCL's categories that are not read to `skipped`."""
    catalogue: list[Tool] = []
    load_answers = cache(partial(_read_bfcl_answers, path, bfcl.read_answer))
    load_turn_answers = cache(partial(_read_bfcl_answers, path, bfcl_multi_turn.read_answer))
    load_docs = cache(partial(_read_tool_docs, path))
    for index, value in enumerate(_read_entries(path)):
        with _locate_errors(path, index, value) as entry:
            if entry.keys() == {"tools"}:  # a catalogue, for the cases after it
                catalogue = read_case_tools(entry["tools"])
                continue
            if "question" in entry and "expect" not in entry:  # one of BFCL's questions
                category = bfcl.question_category(entry)
                if not is_read(category):
                    skipped.append(category)
                    continue
                if bfcl.is_multi_turn(category):
                    case = bfcl_multi_turn.read_case(entry, load_turn_answers(), load_docs)
                else:
                    case = bfcl.read_case(entry, load_answers)
            elif "ground_truth" in entry:
                raise CaseError("It is one of BFCL's answers. Name the file of questions, one folder up.")
            else:
                case = own_format.read_case(entry, catalogue, f"case_{len(cases) + 1}")
            if case.id in cases:
                raise CaseError("An earlier case has the same id. Give each its own.")
            cases[case.id] = case


def _read_bfcl_answers(questions: Path, read_answer: Callable[[Json], T]) -> dict[str, T]:
    path = questions.parent / bfcl.ANSWERS_FOLDER / questions.name
    if not path.exists():
        raise InputError(f"{questions} has no answers. Put them in {path}, as BFCL ships them.")
    answers = {}
    for index, value in enumerate(_read_entries(path)):
        with _locate_errors(path, index, value) as entry:
            answers[entry["id"]] = read_answer(entry)  # which runs first, and checks the id
    return answers


def _read_tool_docs(questions: Path, name: str) -> list[Json]:
    """Read a simulator's tools from beside the questions, or else from the package."""
    path = questions.parent / bfcl_multi_turn.DOCS_FOLDER / name
    if not path.exists():
        path = bfcl_package.data_folder() / bfcl_multi_turn.DOCS_FOLDER / name
    docs = []
    for index, value in enumerate(_read_entries(path)):
        with _locate_errors(path, index, value) as entry:
            read_case_tools([entry])
            docs.append(entry)
    return docs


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
