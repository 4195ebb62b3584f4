"""Turns the settings of a bench into its run, for the command and for the Python API."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from turntap.channels.wording import Wording
from turntap.errors import InputError
from turntap.replay.tasks.bench import BenchRun, PicklableProvider, SamplingOptions, arms_with_models
from turntap.replay.tasks.bench_settings import BenchSettings
from turntap.stacks.config import Config
from turntap.store.store import Store
from turntap.suites.case import SuiteCase
from turntap.suites.files import load_cases
from turntap.suites.provider import Provider


class _LoadedProvider(PicklableProvider):
    """A provider that the caller has as an object. No name leads to it, so it stays in this process."""

    def __init__(self, provider: Provider) -> None:
        self.provider = provider


@dataclass(frozen=True)
class BenchSetup:
    """All that a bench needs but its database."""

    settings: BenchSettings
    config: Config
    wording: Wording
    cases: Sequence[SuiteCase]
    tools: PicklableProvider | None

    @property
    def provider(self) -> Provider | None:
        return self.tools.provider if self.tools else None

    def new_run(self, store: Store) -> BenchRun:
        settings = self.settings
        sampling = SamplingOptions(
            temperature=settings.temperature, max_tokens=settings.max_tokens, max_steps=settings.max_steps
        )
        return BenchRun(
            store,
            self.cases,
            settings,
            self.config,
            settings.name,
            sampling=sampling,
            tool_provider=self.tools,
            identify=settings.identify,
            ask_again=settings.ask_again,
        )


def prepare_bench(
    settings: BenchSettings, tell: Callable[[str], None], provider: Provider | None = None
) -> BenchSetup:
    """Read the suite and load the provider, so that a mistake is refused before a database is made."""
    if settings.suite is None:
        raise InputError("No suite is named. Give SUITE, such as `starter`, or `suite` in the --matrix file.")
    config = settings.load_config()
    arms_with_models(settings, config)  # refuses a missing --to or --model
    wording = Wording.from_config(config.wording)
    chosen = load_cases(settings.suite, settings.category, settings.case, settings.sample, settings.seed)
    if chosen.skipped:
        tell(chosen.describe_skipped())
    tools: PicklableProvider | None = None
    if provider:
        tools = _LoadedProvider(provider)
    elif settings.provider:
        tools = PicklableProvider(settings.provider)
    return BenchSetup(settings, config, wording, chosen.cases, tools)
