"""Rules that keep the source easy to find one's way in. import-linter holds the direction of imports."""

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODULES = {
    str(path.relative_to(ROOT)): ast.parse(path.read_text(encoding="utf-8"))
    for path in sorted((ROOT / "turntap").rglob("*.py"))
}
TEST_FOLDERS_WITHOUT_A_PACKAGE = {".", "agents", "docs", "real"}


def test_every_module_has_a_docstring():
    assert [path for path, tree in MODULES.items() if not ast.get_docstring(tree)] == []


def test_no_class_name_is_defined_twice():
    homes = defaultdict(list)
    for path, tree in MODULES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(path)
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_the_test_folders_mirror_the_packages():
    packages = {str(Path(path).parent.relative_to("turntap")) for path in MODULES}
    folders = {str(path.parent.relative_to(ROOT / "tests")) for path in (ROOT / "tests").rglob("test_*.py")}
    assert folders - packages - TEST_FOLDERS_WITHOUT_A_PACKAGE == set()
    assert {package.partition("/")[0] for package in packages} <= {
        folder.partition("/")[0] for folder in folders
    }
