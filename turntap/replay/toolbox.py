"""A provider that can follow its cases to another machine."""

from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from turntap.suites.loading import load_provider
from turntap.suites.provider import Provider


class Toolbox:
    """A file travels as its source, since live objects may not pickle. A module must be installed there."""

    def __init__(self, spec: str) -> None:
        self.provider = load_provider(spec)
        self._where, _, self._object = spec.rpartition(":")
        self._source = Path(self._where).expanduser().read_bytes() if self._where.endswith(".py") else None

    @cached_property
    def provider(self) -> Provider:
        return _load_once(self._where, self._object, self._source)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "provider"}


@cache
def _load_once(where: str, name: str, source: bytes | None) -> Provider:
    if source is None:
        return load_provider(f"{where}:{name}")
    with TemporaryDirectory() as folder:
        copy = Path(folder, Path(where).name)
        copy.write_bytes(source)
        return load_provider(f"{copy}:{name}")
