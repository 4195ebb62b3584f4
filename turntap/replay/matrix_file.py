"""Reads a matrix file, lays the flags over it, and explains a mistake in either."""

from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from turntap.errors import InputError
from turntap.files import read_toml
from turntap.replay.matrix import ArmSettings, model_owner
from turntap.stacks.config import explain_mistake
from turntap.stacks.mistakes import describe_value_mistake
from turntap.text import one_line

SettingsT = TypeVar("SettingsT", bound=ArmSettings)
_KEY_OF_FIELD = {"name": "as"}  # which Python does not allow as a name
_FIELD_OF_KEY = {key: field for field, key in _KEY_OF_FIELD.items()}


def load_settings(
    schema: type[SettingsT],
    file: Path | None,
    flags: Mapping[str, Any],
    fallbacks: Mapping[str, Any] | None = None,
) -> SettingsT:
    """Return the settings in a matrix file. `flags` win over the file, and the file wins over `fallbacks`.

    Both are by field, and hold only what the user gave. A file with upstreams and no `to` means all of them.
    """
    in_file = _read_keys(schema, file) if file else {}
    if "to" not in in_file and isinstance(in_file.get("upstreams"), dict):
        in_file["to"] = list(in_file["upstreams"])
    from_file = in_file.keys() - flags.keys()
    try:
        settings = schema.model_validate({**(fallbacks or {}), **in_file, **flags, "matrix": file})
    except ValidationError as error:
        mistake = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise InputError(_explain(schema, mistake, file, from_file)) from None
    if file is None:
        return settings
    if "to" in flags and "model" in from_file:
        settings = _drop_models_of_other_upstreams(settings, in_file.get("to", ()))
    return settings.resolve_paths(file.parent, from_file)


def _read_keys(schema: type[ArmSettings], file: Path) -> dict[str, Any]:
    """Return a file's values by field. A key may be spelt with `-` or `_`, and a switch as `no-NAME`."""
    values: dict[str, Any] = {}
    written: dict[str, str] = {}
    for key, value in read_toml(file).items():
        word = key.removeprefix("--").replace("-", "_")
        field = _FIELD_OF_KEY.get(word, word)
        if field not in schema.model_fields and _is_switch(schema, field.removeprefix("no_")):
            if not isinstance(value, bool):
                raise InputError(f"{file}: {key} is wrong: give true or false.")
            field, value = field.removeprefix("no_"), not value
        if field == "matrix":
            raise InputError(f"{file}: one matrix file cannot name another. Copy that file's keys into it.")
        if field not in schema.model_fields and isinstance(value, dict) and not word.startswith("upstream"):
            raise InputError(
                f"{file}: unknown table [{one_line(key)}]. Remove that line, and put its keys at the top."
            )
        if field not in schema.model_fields:
            raise InputError(f"{file}: unknown key {one_line(key)}. {_suggest_key(schema, word)}")
        if field in values:
            raise InputError(f"{file}: {written[field]} and {key} are the same key. Remove one.")
        if isinstance(value, bool) and _is_number(schema, field):  # or `true` would be read as 1
            raise InputError(f"{file}: {key} is wrong: give a number, or leave the key out.")
        if _has_fraction(value) and not _is_number(schema, field):  # or 1.10 would be read as "1.1"
            raise InputError(
                f"{file}: {key} is wrong: it takes no fraction. If that is a name, put it in quotes."
            )
        if _has_nul(value):
            raise InputError(f"{file}: {key} is wrong: it holds a NUL character. Remove it.")
        values[field], written[field] = value, key
    return values


def _is_switch(schema: type[ArmSettings], field: str) -> bool:
    return field in schema.model_fields and schema.model_fields[field].annotation is bool


def _is_number(schema: type[ArmSettings], field: str) -> bool:
    return schema.model_fields[field].annotation in (int, float, int | None, float | None)


def _has_fraction(value: Any) -> bool:
    return any(isinstance(each, float) for each in (value if isinstance(value, list) else [value]))


def _has_nul(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_nul, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and "\0" in value


def _suggest_key(schema: type[ArmSettings], word: str) -> str:
    keys = [_KEY_OF_FIELD.get(field, field) for field in schema.model_fields if field != "matrix"]
    close = get_close_matches(word.lower(), keys, n=1, cutoff=0.75)
    return f"Did you mean {close[0]}?" if close else f"The keys are this command's flags: {', '.join(keys)}."


def _explain(
    schema: type[ArmSettings], mistake: Mapping[str, Any], file: Path | None, from_file: set[str]
) -> str:
    location = mistake["loc"]
    if not location:  # a rule about several keys
        return f"{describe_value_mistake(mistake).rstrip('.')}."
    field = location[0]
    key = _KEY_OF_FIELD.get(field, field)
    if field not in from_file:
        return f"--{key.replace('_', '-')} is wrong: {describe_value_mistake(mistake)}."
    if field in ("upstreams", "wording") and len(location) > 1:
        stray = str(location[-1]).replace("-", "_")
        if mistake["type"] == "extra_forbidden" and _FIELD_OF_KEY.get(stray, stray) in schema.model_fields:
            table = one_line(".".join(map(str, location[:-1])))
            return f"{file}: {location[-1]} stands below [{table}], so it is read as part of it. Move it to the top."
        return f"{file}: {explain_mistake(schema, mistake)}"
    return f"{file}: {key} is wrong: {describe_value_mistake(mistake)}."


def _drop_models_of_other_upstreams(settings: SettingsT, file_targets: Any) -> SettingsT:
    """Leave out the file's U=M for each of its upstreams that --to left out, so that one can be run alone."""
    listed = file_targets if isinstance(file_targets, list | tuple) else [file_targets]
    named = (*settings.to, *map(str, listed), *settings.upstreams)
    kept = tuple(model for model in settings.model if model_owner(model, named) in ("", *settings.to))
    return settings.model_copy(update={"model": kept})
