"""The settings that the commands which send requests have in common: as flags, and as keys of a matrix file."""

import os
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field

from turntap.channels.registry import ChannelName, NativeChannel
from turntap.errors import InputError
from turntap.replay.arm import Arm
from turntap.stacks.config import Config, TomlSection, UpstreamSection, load_config
from turntap.stacks.registry import STACKS
from turntap.text import printable

_STREAM = {"keep": None, "on": True, "off": False}
_STREAM_WORDS = {True: "on", False: "off", "true": "on", "false": "off"}


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _stream_modes(value: Any) -> list[Any]:
    return [_STREAM_WORDS.get(v, v) if isinstance(v, bool | str) else v for v in _as_list(value)]


ONE_OR_MORE = BeforeValidator(_as_list)  # for the key of a flag that may be repeated


class ArmSettings(TomlSection):
    """The arms, and the keys that every matrix file has. A command extends it with a field for each of its flags.

    A field has the name of the command's parameter, less any trailing `_`. Its default is the one that counts.
    A field of type `Path` that is set in a file is relative to that file.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

    to: Annotated[tuple[str, ...], ONE_OR_MORE] = ()
    channel: Annotated[tuple[ChannelName, ...], ONE_OR_MORE] = ()
    model: Annotated[tuple[str, ...], ONE_OR_MORE] = ()
    stream: Annotated[tuple[Literal["keep", "on", "off"], ...], BeforeValidator(_stream_modes)] = ()
    name: str | None = None  # `as`
    repeat: int = Field(default=1, ge=1, le=10_000)
    concurrency: int = Field(default=1, ge=1, le=10_000)
    timeout: float = Field(default=600.0, gt=0, le=1e7)
    template: Path | None = None
    api_key_env: str | None = None
    dry_run: bool = False
    identify: bool = True
    interval: Literal["gaffke", "bootstrap"] | None = None
    verbose: bool = False
    config: Path | None = None
    db: Path = Path("turntap.db")
    matrix: Path | None = None  # the file that these settings came from
    upstreams: dict[str, UpstreamSection] = Field(default_factory=dict)  # as in the config file
    wording: dict[str, str] = Field(default_factory=dict)  # likewise

    def load_config(self) -> Config:
        """Load the config file, and add the upstreams and wordings of these settings, which win."""
        config = load_config(self.config)
        added = {"upstreams": config.upstreams | self.upstreams, "wording": config.wording | self.wording}
        return config.model_copy(update=added)

    def resolve_paths(self, folder: Path, keys: set[str]) -> Self:
        """Return these settings, with the paths in the fields `keys` made relative to `folder`."""
        return self.model_copy(update={key: _resolve(getattr(self, key), folder) for key in keys})

    def arms(self, config: Config) -> tuple[Arm, ...]:
        """Return an arm for every combination of upstream, model, channel and streaming mode."""
        if not self.to:
            raise InputError("No server is named. Give --to a URL or a stack's name, such as --to ollama.")
        arms = []
        models_by_upstream = self._group_models(config)
        for spec in self.to:
            upstream = config.upstream(spec)
            template, key = self.template or upstream.template, self.api_key_env or upstream.api_key_env
            upstream = replace(upstream, template=template, api_key_env=key)
            models = models_by_upstream[spec] or models_by_upstream[""] or [upstream.model]
            settings = product(models, self.channel or [NativeChannel.name], self.stream or ["keep"])
            arms += [Arm(upstream, channel, model, _STREAM[stream]) for model, channel, stream in settings]
        return tuple(dict.fromkeys(arms))

    def _group_models(self, config: Config) -> defaultdict[str, list[str | None]]:
        """Group each --model U=M under its U. A plain M goes under "", for upstreams with none of their own."""
        groups = defaultdict[str, list[str | None]](list)
        for model in self.model:
            owner = model_owner(model, self.to)
            name = model.removeprefix(f"{owner}=") if owner else model
            left, equals, _ = model.partition("=")
            if equals and not owner and (left in config.upstreams or left in STACKS or "://" in left):
                names = ", ".join(config.upstream(spec).name for spec in self.to)
                raise InputError(
                    f"--model names the upstream {config.upstream(left).name}, which is not one of: {names}. "
                    "Spell it as --to does."
                )
            if not name or printable(name) != name:
                advice = "Give one in UTF-8, with no control codes."
                raise InputError(f"--model '{name}' is not a model's name. {advice}")
            groups[owner].append(name)
        return groups


def model_owner(model: str, upstreams: tuple[str, ...]) -> str:
    """Return the U of a model written as U=M, or "". A model's name, like a URL, may hold `=` itself."""
    return max((spec for spec in upstreams if model.startswith(f"{spec}=")), key=len, default="")


def _resolve(value: Any, folder: Path) -> Any:
    if isinstance(value, Path):
        return resolve_path(value, folder)
    if isinstance(value, UpstreamSection):
        return value.model_copy(update={"template": _resolve(value.template, folder)})
    if isinstance(value, dict):
        return {name: _resolve(each, folder) for name, each in value.items()}
    return tuple(_resolve(each, folder) for each in value) if isinstance(value, tuple) else value


def resolve_path(path: Path | str, folder: Path) -> Path:
    """Return a path that was written in a file in `folder`."""
    return folder / os.path.expanduser(path)  # noqa: PTH111 (Path's own raises for an unknown user)
