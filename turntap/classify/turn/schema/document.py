"""A whole schema: which draft it follows, and where its references lead. Nothing outside it is ever fetched."""

import re
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urljoin

from turntap.wire.json_values import as_object, as_text
from turntap.wire.tools import KEYWORDS_WITH_NAMES
from turntap.wire.types import Json, JsonPath

_OLD_DRAFT = re.compile(r"json-schema\.org/draft-0[467]/")
_INDEX = re.compile(r"[0-9]{1,9}")
_ROOT_URL = "https://schema.invalid/root"
_KEYWORDS_WITH_DATA = ("const", "enum", "default", "examples")
_MAX_URL = 2000


class SchemaDocument:
    """Resolves the references within one tool's schema."""

    def __init__(self, root: Json) -> None:
        self.root = root
        self.is_old_draft = bool(_OLD_DRAFT.search(as_text(root.get("$schema"))))
        self._targets: dict[tuple[int, str], Any] = {}
        self._named: dict[str, Json] = {}  # by the URL that an `$id` or an anchor gives

    def resolve(self, schema: Json, keyword: str) -> Json | bool | None:
        """Return the schema that a reference leads to, or None if there is none or it depends on the way here."""
        key = (id(schema), keyword)
        if key not in self._targets:
            self._targets[key] = self._find(schema, keyword)
        target = self._targets[key]
        return target if type(target) in (dict, bool) else None

    def locate(self, schema: Any) -> JsonPath | None:
        """Return where in the document one of its schemas is written."""
        steps: list[str | int] = []
        while schema is not self.root:
            if id(schema) not in self._parents:
                return None
            schema, step = self._parents[id(schema)]
            steps.append(step)
        return tuple(reversed(steps))

    @cached_property
    def _parents(self) -> dict[int, tuple[Any, str | int]]:
        """What holds each object or list, and under which key, by its `id()`."""
        parents: dict[int, tuple[Any, str | int]] = {}
        waiting: list[Any] = [self.root]
        while waiting:
            parent = waiting.pop()
            for step, child in parent.items() if type(parent) is dict else enumerate(parent):
                if type(child) in (dict, list) and id(child) not in parents:
                    parents[id(child)] = (parent, step)
                    waiting.append(child)
        return parents

    def _find(self, schema: Json, keyword: str) -> Any:
        reference, base = schema[keyword], self._base_urls.get(id(schema), _ROOT_URL)
        if type(reference) is not str or (keyword != "$ref" and self._has_several_resources):
            return None
        address, _, fragment = reference.partition("#")
        url, fragment = _join(base, address), unquote(fragment)
        if fragment and not fragment.startswith("/"):
            return self._named.get(f"{url}#{fragment}")
        target: Any = self._named.get(url)
        for token in fragment.split("/")[1:]:
            if type(target) is list and _INDEX.fullmatch(token) and int(token) < len(target):
                target = target[int(token)]
            else:
                target = as_object(target).get(token.replace("~1", "/").replace("~0", "~"))
        return target

    @cached_property
    def _has_several_resources(self) -> bool:
        return len(set(self._base_urls.values())) > 1

    @cached_property
    def _base_urls(self) -> dict[int, str]:
        """The URL that each schema's references are relative to, by the schema's `id()`. Also fills `_named`."""
        urls: dict[int, str] = {}
        self._named[_ROOT_URL] = self.root
        waiting: list[tuple[Any, str]] = [(self.root, _ROOT_URL)]
        while waiting:
            schema, base = waiting.pop()
            if type(schema) is list:
                waiting += ((item, base) for item in schema)
            elif type(schema) is dict:
                urls[id(schema)] = base = self._register(schema, base)
                for keyword, inner in schema.items():
                    if keyword in KEYWORDS_WITH_NAMES and type(inner) is dict:
                        waiting.append((list(inner.values()), base))
                    elif keyword not in _KEYWORDS_WITH_DATA:
                        waiting.append((inner, base))
        return urls

    def _register(self, schema: Json, base: str) -> str:
        """Note the names that a schema gives itself, and return its base URL."""
        address, _, fragment = as_text(schema.get("$id")).partition("#")
        if address:
            base = _join(base, address)
            self._named.setdefault(base, schema)
        for anchor in (fragment, as_text(schema.get("$anchor")), as_text(schema.get("$dynamicAnchor"))):
            if anchor:
                self._named.setdefault(f"{base}#{anchor}", schema)
        return base


def _join(base: str, address: str) -> str:
    try:
        return urljoin(base, address)[:_MAX_URL] if address else base
    except ValueError:
        return address[:_MAX_URL]
