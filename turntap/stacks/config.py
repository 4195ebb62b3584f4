"""Reads turntap.toml, which names upstreams, and any other TOML file that has a schema."""

from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from turntap.errors import InputError
from turntap.files import read_toml
from turntap.stacks.mistakes import describe_value_mistake
from turntap.stacks.registry import DEFAULT_STACK, STACKS
from turntap.stacks.upstream import Upstream, parse_url
from turntap.text import one_line

DEFAULT_FILE = Path("turntap.toml")


class TomlSection(BaseModel):
    """The base of a TOML table's schema. It refuses unknown keys, and quotes no value, which may be secret."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class UpstreamSection(TomlSection):
    url: str
    model: str | None = None
    api_key_env: str | None = None
    template: Path | None = None

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        parse_url(url)
        return url


class Config(TomlSection):
    """The contents of turntap.toml."""

    default_upstream: str = DEFAULT_STACK.name
    upstreams: dict[str, UpstreamSection] = {}
    wording: dict[str, str] = {}  # for `channels.wording`, which knows the keys

    def upstream(self, spec: str | None) -> Upstream:
        """Return the upstream for a name from this config, a stack's name or a URL. None means the default."""
        spec = self.default_upstream if spec is None else spec
        if section := self.upstreams.get(spec):
            return replace(parse_url(section.url, spec), **section.model_dump(exclude={"url"}))
        if stack := STACKS.get(spec.lower()):
            return parse_url(f"http://127.0.0.1:{stack.port}", stack.name)
        names = ", ".join(dict.fromkeys([*self.upstreams, *STACKS]))
        if ":" not in spec:
            name = one_line(spec)
            raise InputError(f"There is no upstream named '{name}'. Give a URL, or one of: {names}.")
        try:
            return parse_url(spec)
        except ValueError:  # its message, like the URL, may hold a password
            problem = "That upstream is not a URL such as http://127.0.0.1:8080"
            raise InputError(f"{problem}. Give one, or one of: {names}.") from None


def load_config(path: Path | None) -> Config:
    """Load the given file, or else ./turntap.toml if it exists. Template paths are relative to the file."""
    if path is None and not DEFAULT_FILE.exists():
        return Config()
    path = path or DEFAULT_FILE
    config = load_toml_file(Config, path)
    for name, section in config.upstreams.items():
        if section.template:
            template = path.parent / section.template.expanduser()
            config.upstreams[name] = section.model_copy(update={"template": template})
    return config


SectionT = TypeVar("SectionT", bound=TomlSection)


def load_toml_file(kind: type[SectionT], path: Path) -> SectionT:
    """Load a TOML file as `kind`, or raise an InputError of one line on its first mistake."""
    try:
        return kind.model_validate(read_toml(path))
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is what to report.
        mistake = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise InputError(f"{path}: {explain_mistake(kind, mistake)}") from None


def explain_mistake(kind: type[TomlSection], mistake: Mapping[str, Any]) -> str:
    """Word one of pydantic's errors in a file of this kind: the key, and the remedy."""
    problem, location = mistake["type"], mistake["loc"]
    where = one_line(".".join(map(str, location)))
    if problem == "missing":
        return f"{where} is missing. Add it."
    if problem != "extra_forbidden":
        return f"{where} is wrong: {describe_value_mistake(mistake)}."
    if len(location) == 3 and location[0] == "upstreams" and isinstance(mistake["input"], dict):
        name = one_line(".".join(location[1:]))
        return f'a name with a dot needs quotes. Write [upstreams."{name}"].'
    keys = _allowed_keys(kind.model_json_schema(), location[:-1])
    close = get_close_matches(str(location[-1]), keys, n=1)
    remedy = f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(keys)}."
    return f"unknown key {where}. {remedy}"


def _allowed_keys(root: dict[str, Any], location: tuple[int | str, ...]) -> list[str]:
    schema = root
    for step in location:
        named = schema.get("properties", {}).get(step)
        child = named or schema.get("additionalProperties") or schema["items"]
        schema = root["$defs"][child["$ref"].removeprefix("#/$defs/")] if "$ref" in child else child
    return list(schema["properties"])
