"""Imports go one way, and the runtime stands alone."""

import ast
import sys

import pytest

from tests.helpers import CHECKOUT, EXAMPLE, Repo

MAY_IMPORT = {
    "runtime": set(),
    "vcs": {"runtime"},
    "spec": {"runtime", "vcs"},
    "generate": {"runtime", "spec"},
    "run": {"runtime", "vcs", "spec", "generate"},
    "report": {"runtime"},
    "adopt": {"runtime", "vcs", "spec", "generate", "report"},
    "cli": {"runtime", "vcs", "spec", "generate", "run", "report", "adopt"},
}


def imports(package):
    """Each absolute import in a package, wherever it stands."""
    for path in (CHECKOUT / "ci_gen" / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from (f"{node.module}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert (package, node.level) == ("runtime", 1), f"{path}: only the runtime imports relatively"


def test_every_package_has_its_place():
    assert {path.parent.name for path in CHECKOUT.glob("ci_gen/*/__init__.py")} == set(MAY_IMPORT)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_go_one_way(package):
    used = {name.split(".")[1] for name in imports(package) if name.startswith("ci_gen.")}
    assert used - {package} <= MAY_IMPORT[package]


def test_the_runtime_needs_only_the_standard_library():
    assert {name.split(".")[0] for name in imports("runtime")} <= sys.stdlib_module_names


def test_all_of_the_runtime_loads_on_python_39(python39):
    modules = ", ".join(f"ci_runtime.{path.stem}" for path in CHECKOUT.glob("ci_gen/runtime/[a-z]*.py"))
    Repo(EXAMPLE).run(python39, "-ISBc", f"import sys; sys.path.insert(0, '.github/ci-gen'); import {modules}")


def test_selecting_on_unchanged_specs_loads_no_library():
    loaded = Repo(EXAMPLE).run("ci-select", "--all", env={"PYTHONPROFILEIMPORTTIME": 1}).stderr
    assert "ci_gen.runtime.plan" in loaded
    assert not [name for name in ("ruamel", "jsonschema", "pathspec", "ci_gen.spec") if name in loaded]
