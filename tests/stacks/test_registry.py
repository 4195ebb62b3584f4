"""A stack is one module: it is registered, and no other file knows its name."""

import ast
import dataclasses
import importlib
import subprocess
import sys
from pathlib import Path

import turntap
from turntap.stacks.definition import Stack
from turntap.stacks.registry import STACKS

SOURCE = Path(turntap.__file__).parent


def defined_stacks():
    """Return each stack that a module of the package makes, by that module's path."""
    found = {}
    for path in (SOURCE / "stacks").glob("*.py"):
        calls = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call)]
        if any(ast.unparse(call.func) == "Stack" for call in calls):
            module = importlib.import_module(f"turntap.stacks.{path.stem}")
            [found[path]] = [value for value in vars(module).values() if isinstance(value, Stack)]
    return found


def test_every_stack_module_is_registered():
    assert sorted(stack.name for stack in defined_stacks().values()) == sorted(STACKS)


def test_no_part_of_a_stack_has_a_default():
    defaults = {(field.default, field.default_factory) for field in dataclasses.fields(Stack)}
    assert defaults == {(dataclasses.MISSING, dataclasses.MISSING)}


def test_no_two_stacks_share_an_owner_or_a_fingerprint():
    owners = [stack.owned_by for stack in STACKS.values()]
    fingerprints = [fingerprint for stack in STACKS.values() for fingerprint in stack.fingerprints]
    assert (len(set(owners)), len(set(fingerprints))) == (len(owners), len(fingerprints))


def test_a_stack_is_named_only_in_its_own_module():
    own_name = {path: stack.name for path, stack in defined_stacks().items()}
    strays = []
    for path in SOURCE.rglob("*.py"):
        relative = path.relative_to(SOURCE)
        # The demo plays recordings of particular stacks, and a dialect's row names each stack's parser.
        if "demo" in (path.stem, path.parent.name) or relative.as_posix() == "wire/dialects/table.py":
            continue
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Constant) and node.value in STACKS and node.value != own_name.get(path):
                strays.append(f"{relative}:{node.lineno}")
    assert strays == []


def test_the_registry_imports_no_heavy_library():
    script = "import sys, turntap.stacks.registry; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    heavy = {"aiohttp", "asyncio", "jinja2", "jsonschema_rs", "numpy", "pydantic", "turntap.wire.dialects"}
    assert heavy.intersection(done.stdout.split()) == set()
