"""The config file, which names upstreams."""

from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from turntap.errors import InputError
from turntap.files import read_toml
from turntap.stacks.upstream import USUAL_PORTS, Upstream, parse_url
from turntap.text import one_line

DEFAULT_FILE = Path("turntap.toml")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class UpstreamSection(Section):
    url: str
    model: str | None = None
    api_key_env: str | None = None
    template: Path | None = None

    @field_validator("url")
    @classmethod
    def _is_url(cls, url: str) -> str:
        parse_url(url)
        return url


class Config(Section):
    default_upstream: str = "ollama"
    upstreams: dict[str, UpstreamSection] = {}
    wording: dict[str, str] = {}  # for `channels.Wording.from_config`, which knows the keys

    def upstream(self, spec: str | None) -> Upstream:
        """By a name from this config, a stack's name, or a URL."""
        spec = self.default_upstream if spec is None else spec
        if section := self.upstreams.get(spec):
            found = parse_url(section.url, spec)
            return replace(
                found, model=section.model, api_key_env=section.api_key_env, template=section.template
            )
        if spec.lower() in USUAL_PORTS:
            return parse_url(f"http://127.0.0.1:{USUAL_PORTS[spec.lower()]}", spec.lower())
        names = ", ".join(dict.fromkeys([*self.upstreams, *USUAL_PORTS]))
        if ":" not in spec:
            raise InputError(
                f"There is no upstream named '{one_line(spec)}'. Give a URL, or one of: {names}."
            )
        try:
            return parse_url(spec)
        except ValueError:  # its message, like the URL, may hold a password
            raise InputError(
                f"That upstream is not a URL such as http://127.0.0.1:8080. Give one, or one of: {names}."
            ) from None


def load_config(path: Path | None) -> Config:
    if path is None and not DEFAULT_FILE.exists():
        return Config()
    path = path or DEFAULT_FILE
    config = load_section(Config, path)
    for name, section in config.upstreams.items():
        if section.template:
            config.upstreams[name] = section.model_copy(
                update={"template": path.parent / section.template.expanduser()}
            )
    return config


SectionT = TypeVar("SectionT", bound=Section)


def load_section(kind: type[SectionT], path: Path) -> SectionT:
    """A TOML file as `kind`, or one line on its first mistake."""
    try:
        return kind.model_validate(read_toml(path))
    except ValidationError as error:
        # A misspelt key is also a missing one, and the spelling is the thing to tell.
        mistake = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise InputError(
            f"{path}: {_explain(kind, mistake['type'], mistake['loc'], mistake['msg'], mistake['input'])}"
        ) from None


def _explain(
    kind: type[Section], problem: str, location: tuple[int | str, ...], message: str, value: Any
) -> str:
    where = one_line(".".join(map(str, location)))
    if problem == "missing":
        return f"{where} is missing. Add it."
    if problem != "extra_forbidden":
        return f"{where} is wrong: {message.removeprefix('Value error, ')}. Correct it."
    if len(location) == 3 and location[0] == "upstreams" and isinstance(value, dict):
        return (
            f'a name with a dot needs quotes. Write [upstreams."{one_line(f"{location[1]}.{location[2]}")}"].'
        )
    keys = _keys_at(kind.model_json_schema(), location[:-1])
    close = get_close_matches(str(location[-1]), keys, n=1)
    return f"unknown key {where}. " + (
        f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(keys)}."
    )


def _keys_at(root: dict[str, Any], location: tuple[int | str, ...]) -> list[str]:
    schema = root
    for step in location:
        schema = (
            schema.get("properties", {}).get(step) or schema.get("additionalProperties") or schema["items"]
        )
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    return list(schema["properties"])
