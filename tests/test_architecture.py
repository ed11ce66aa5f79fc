"""Imports go one way, and the runtime stands alone."""

import ast
import sys

import pytest

from tests.helpers import CHECKOUT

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
                assert package == "runtime", f"{path}: only the runtime imports relatively"


def parts_used_by(part):
    """The parts of the runtime that one part imports."""
    top = CHECKOUT / "ci_gen/runtime"
    for path in (top / part).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module and node.level == len(path.relative_to(top).parts):
                yield node.module.split(".")[0]


def test_every_package_has_its_place():
    assert {path.parent.name for path in CHECKOUT.glob("ci_gen/*/__init__.py")} == set(MAY_IMPORT)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_go_one_way(package):
    used = {name.split(".")[1] for name in imports(package) if name.startswith("ci_gen.")}
    assert used - {package} <= MAY_IMPORT[package]


def test_the_runtime_needs_only_the_standard_library():
    assert {name.split(".")[0] for name in imports("runtime")} <= sys.stdlib_module_names


@pytest.mark.parametrize(("part", "used"), [("core", set()), ("select", {"core"}), ("job", {"core"})])
def test_the_halves_share_only_the_core(part, used):
    assert set(parts_used_by(part)) == used


LOAD_ALL = """
import runpy, sys
sys.path.insert(0, ".github/ci-gen")
import ci_core
finder = ci_core.Bundles()
finder.add(*ci_core.BUNDLE)
finder.add(*runpy.run_path(sys.argv[1])["BUNDLE"])
sys.meta_path.insert(0, finder)
for name in finder.sources:
    if name.endswith(".py") and not name.endswith("pytest_plugin.py"):
        __import__("ci_runtime." + name[:-3].replace("/", ".") if name != "__init__.py" else "ci_runtime")
        print(name)
"""


@pytest.mark.parametrize("program", ["ci-select", "ci-gate", "ci-job"])
def test_each_program_loads_whole_on_python_39(python39, generated_example, program):
    loaded = generated_example.run(python39, "-ISBc", LOAD_ALL, f".github/ci-gen/{program}").stdout
    assert "core/record.py" in loaded


def test_selecting_on_unchanged_specs_loads_no_library(generated_example):
    loaded = generated_example.run("ci-select", "--all", env={"PYTHONPROFILEIMPORTTIME": 1}).stderr
    assert "ci_gen.runtime.select.planner" in loaded
    assert not [name for name in ("ruamel", "jsonschema", "pathspec", "ci_gen.spec", " git") if name in loaded]
