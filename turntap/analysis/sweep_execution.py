"""Runs a sweep's calls on a provider, which knows neither the padded names nor the distractors."""

from dataclasses import replace

from turntap.analysis.scoring import CaseScore
from turntap.classify.catalogue import CallError
from turntap.suites.execution import ExecutionFailureKind
from turntap.suites.provider import Provider, ProviderInstance, ProviderResult
from turntap.wire.types import ToolCall


class UnpaddingProvider(Provider):
    """A provider that also takes a tool's name as --name-length pads it: `words__name`."""

    def __init__(self, provider: Provider) -> None:
        vars(self).update(vars(provider))

    def new_instance(self) -> ProviderInstance:
        return _UnpaddingInstance(self, self._instantiate())


class _UnpaddingInstance(ProviderInstance):
    def run(self, call: ToolCall) -> ProviderResult:
        return super().run(replace(call, name=_own_name(call.name, self.provider)))


def _own_name(name: str, provider: Provider) -> str:
    return name if name in provider.schemas else name.partition("__")[2] or name


def reference_failed(row: CaseScore) -> bool:
    """Whether even the expected call does not run, which says nothing about the model."""
    failure = row.execution_failure
    return failure is not None and failure.reason is ExecutionFailureKind.REFERENCE_FAILED


def had_right_effect(row: CaseScore, provider: Provider) -> bool | None:
    """Whether a request's calls had the right effect, or None if that cannot be told.

    A call to a distractor fails: the provider cannot show that it would have been harmless.
    """
    if row.passed_executable is None or reference_failed(row):
        return None
    if row.names_right:
        return row.passed_executable
    return row.passed_executable and all(
        CallError.HALLUCINATED_TOOL not in call.errors and _own_name(call.name, provider) in provider.schemas
        for call in row.turn.calls
    )
