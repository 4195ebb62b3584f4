"""Reads and edits an agent's command line, without knowing all of its options. Nothing after `--` is an option."""

from collections.abc import Iterator, Sequence


def option_values(arguments: Sequence[str], *names: str) -> list[str]:
    """Return each value that is given to an option with one of these names."""
    return [value for _, value in _find(arguments, names)]


def option_value(arguments: Sequence[str], *names: str) -> str | None:
    """Return the option's last value, or None if it is not given."""
    return next(reversed(option_values(arguments, *names)), None)


def has_option(arguments: Sequence[str], *names: str) -> bool:
    return any(word.partition("=")[0] in names for word in arguments[: _end_of_options(arguments)])


def without_option(arguments: Sequence[str], *names: str) -> list[str]:
    """Return the arguments less an option and its values."""
    dropped = {index for span, _ in _find(arguments, names) for index in span}
    return [word for index, word in enumerate(arguments) if index not in dropped]


def with_options(arguments: Sequence[str], *added: str) -> list[str]:
    """Return the arguments with some options after the last of the user's own."""
    end = _end_of_options(arguments)
    return [*arguments[:end], *added, *arguments[end:]]


def _end_of_options(arguments: Sequence[str]) -> int:
    return arguments.index("--") if "--" in arguments else len(arguments)


def _find(arguments: Sequence[str], names: Sequence[str]) -> Iterator[tuple[range, str]]:
    end = _end_of_options(arguments)
    for index, word in enumerate(arguments[:end]):
        name, equals, value = word.partition("=")
        if name in names and equals:
            yield range(index, index + 1), value
        elif word in names and index + 1 < end:
            yield range(index, index + 2), arguments[index + 1]
