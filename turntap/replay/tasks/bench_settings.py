"""The settings of a bench: its flags, which are also the keys of its matrix file."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, field_validator

from turntap.channels.registry import BenchChannelName
from turntap.replay.matrix import ONE_OR_MORE, resolve_path
from turntap.replay.plan import Matrix
from turntap.suites import bfcl_package


class SuiteSettings(Matrix):
    """What `bench` and `sweep` share: a suite, how to ask its cases, and what executes the calls."""

    suite: str | None = None  # `starter`, `bfcl-eval`, or a path
    provider: str | None = None
    max_tokens: int | None = Field(default=None, ge=1, le=10_000_000)
    temperature: float = Field(default=0.0, ge=0, le=100)

    @field_validator("outcome", "finding", "episode")
    @classmethod
    def _refuse_turn_filters(cls, chosen: tuple[str, ...]) -> tuple[str, ...]:
        if chosen:
            raise ValueError("it filters recorded turns, so it applies only to replay")
        return chosen

    def resolve_paths(self, folder: Path, keys: set[str]) -> Self:
        paths = {}
        if "suite" in keys and self.suite and self.suite not in ("starter", bfcl_package.NAME):
            path = resolve_path(self.suite, folder)
            paths["suite"] = "./starter" if path == Path("starter") else str(path)
        module, _, name = (self.provider or "").rpartition(":")
        if "provider" in keys and module.endswith(".py"):
            paths["provider"] = f"{resolve_path(module, folder)}:{name}"
        return super().resolve_paths(folder, keys).model_copy(update=paths)


class BenchSettings(SuiteSettings):
    """The keys of a bench's file, each a flag."""

    category: Annotated[tuple[str, ...], ONE_OR_MORE] = ()
    case: Annotated[tuple[str, ...], ONE_OR_MORE] = ()
    channel: Annotated[tuple[BenchChannelName, ...], ONE_OR_MORE] = ()
    max_steps: int | None = Field(default=None, ge=2, le=1000)
    ask_again: bool = False
