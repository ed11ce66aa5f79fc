"""Which Python tests a change reaches."""

import ast
import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from ci_gen.runtime.job.affected import python
from ci_gen.runtime.job.affected.python import abridge, summary, tree
from tests.helpers import CHECKOUT

ALL = "all"
# Each case adds tests/test_it.py to these, and may replace any. A change to lib/a.py must not select test_other.
BASE = {
    "lib/__init__.py": "from .a import f\nfrom .b import g",
    "lib/a.py": "def f(): return 1\ndef unrelated(): return 5",
    "lib/b.py": "def g(): return 2",
    "tests/test_other.py": "from lib import g\ndef test(): assert g() == 2",
}
IT, OTHER = "tests/test_it.py", "tests/test_other.py"
REGISTRY = {
    "lib/__init__.py": "from . import a\nfrom .b import g",
    IT: "from lib.registry import find\ndef test(): assert find('f')() == 1",
}


def write(root, files):
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(dedent(content) + "\n")


def reach(files, edits, arguments=()):
    """The answer for some edits, each a new content or an (old, new) pair. None deletes."""
    old = {path: dedent(content) + "\n" for path, content in {**BASE, **files}.items()}
    new = {**old, **{path: old[path].replace(*edit) if type(edit) is tuple else edit for path, edit in edits.items()}}
    assert new != old
    now = {path: tree.in_memory(content.encode()) for path, content in new.items() if content is not None}
    tests = [path for path in now if Path(path).name.startswith("test_")]
    before = {path: content.encode() for path, content in old.items()}
    return python.reach_in(now, list(edits), tests, before.get, python.Cache(None), arguments)


def selected(files, edits, arguments=()):
    found = reach(files, edits, arguments)
    return ALL if found.everything else {*found.chains, *found.always}


BREAK_F = {"lib/a.py": ("return 1", "return 0")}


@pytest.mark.parametrize(
    "files",
    [
        {IT: "from lib import f\ndef test(): assert f() == 1"},
        {IT: "from lib import f as h\ndef test(): assert h() == 1"},
        {IT: "import lib\ndef test():\n    assert lib.f() == 1"},
        {IT: "import lib.a as m\ndef test():\n    assert f'{m.f()}' == '1'"},
        {IT: "import lib\ndef test(name='f'): getattr(lib.a, name)()"},
        {IT: "from lib import *\ndef test(): assert f() == 1"},
        {IT: "def test():\n    from lib.a import f\n    assert f() == 1"},
        {IT: "from lib import f\ndef test(): f()", "lib/__init__.py": "from .a import *\nfrom .b import *"},
        {IT: "from lib.c.d import h\ndef test(): h()", "lib/c/d.py": "from .. import a\ndef h(): return a.f()"},
        {IT: "from lib.c import h\ndef test(): h()", "lib/c.py": "import lib.a\nm = lib.a\ndef h(): return m.f()"},
        {IT: "from lib.c import C\ndef test(): C()", "lib/c.py": "from .a import f\nclass B: x = f()\nclass C(B): 0"},
        {IT: "from unittest import mock\n@mock.patch('lib.a.f')\ndef test(_): pass"},
        {IT: "def test(monkeypatch):\n    monkeypatch.setattr('lib.a.' 'f', 0)"},
        {IT: "import importlib\ndef test():\n    m = importlib.import_module('lib.a')\n    m.f()"},
        {IT: "import importlib\nm = importlib.import_module('lib.a')\ndef test(): m.f()"},
        {IT: "from helper import h\ndef test(): h()", "tests/helper.py": "from lib import f as h"},
        {IT: "import h\ndef test(): h.f()", "tools/__init__.py": "", "tools/h.py": "from lib import f"},
        {IT: "from base import TestBase", "tests/base.py": "import lib\nclass TestBase:\n    def test(s): lib.f()"},
        {IT: 'def helper():\n    """\n    >>> import lib\n    >>> lib.f()\n    1\n    """'},
        {IT: "from lib.fast import h\ndef test(): h()", "lib/fast.pyx": "from lib.a import f\ncdef int h(): f()"},
        {
            IT: "from lib.c import load\ndef test(): load('lib.a').f()",
            "lib/c.py": "import importlib\ndef load(name): return importlib.import_module(name)",
        },
        {
            IT: "def test(outer): pass",
            "conftest.py": "import lib, pytest\n@pytest.fixture(name='inner')\ndef make(): return lib.f()",
            "tests/conftest.py": "import pytest\n@pytest.fixture\ndef outer(inner): pass",
        },
        {
            IT: "import pytest\npytestmark = pytest.mark.usefixtures('one')\ndef test(): pass",
            "conftest.py": "pytest_plugins = ['plugin']",
            "plugin.py": "import lib, pytest\n@pytest.fixture\ndef one(): return lib.f()",
        },
        {
            IT: "def test(request, name='one'):\n    request.getfixturevalue(name)",
            "pytest.ini": "[pytest]\naddopts = -p plugin",
            "plugin.py": "import lib, pytest\n@pytest.fixture\ndef one(): return lib.f()",
        },
        {
            IT: "import lib\ndef test(): lib.f()",
            OTHER: "from lib.b import g\ndef test(): g()",
            "lib/__init__.py": """
                import importlib
                def __getattr__(name):
                    where, real = TABLE[name]
                    return getattr(importlib.import_module(where, __name__), real)
                """,
        },
        {
            IT: "from lib.c import h\ndef test(): h()",
            "lib/c.py": "from . import a\nfor name in ['f']: globals()['h'] = getattr(a, name)",
        },
    ],
)
def test_a_change_reaches_the_test_that_uses_it_and_no_other(files):
    found = reach({**files, IT: files[IT] + "\nimport lib.b"}, BREAK_F)
    assert (found.everything, list(found.chains), found.always) == ("", [IT], {})


def test_the_chain_runs_from_the_changed_file_to_the_test():
    files = {"lib/c.py": "from .a import f\ndef h(): f()", IT: "from lib.c import h\ndef test(): h()"}
    assert reach(files, BREAK_F).chains == {IT: ("lib/a.py", "lib/c.py", IT)}


def test_other_names_in_the_changed_file_select_nothing_unless_no_test_uses_the_change():
    files = {IT: "from lib import f", "tests/test_more.py": "from lib.a import unrelated"}
    assert selected(files, BREAK_F) == {IT}
    assert selected(files, {"lib/a.py": ("return 5", "return 5  # why")}) == {IT, "tests/test_more.py"}


def test_code_that_did_not_change_is_reached_by_the_loss_of_a_name_that_it_uses():
    files = {"lib/a.py": "import math\ndef f(): return math.e\ndef h(): return 1", IT: "from lib import f"}
    files["tests/test_h.py"] = "from lib.a import h"
    edited = "def f(): return math.e\ndef h(): return 2"
    assert selected(files, {"lib/a.py": edited}) == {IT, "tests/test_h.py"}


def test_a_submodule_may_be_used_without_being_imported():
    files = {"lib/b.py": "import lib.c\ndef g(): return 2", "lib/c.py": "C = 1", IT: "import lib\ndef test(): lib.c.C"}
    assert IT in selected(files, {"lib/b.py": "def g(): return 3"})


def test_a_conftest_file_serves_the_tests_below_it():
    conftest = "import lib, pytest\n@pytest.fixture(autouse=True)\ndef each(): lib.f()"
    files = {"tests/gpu/conftest.py": conftest, "tests/gpu/test_it.py": ""}
    assert selected(files, BREAK_F) == {"tests/gpu/test_it.py"}
    assert selected(files, {"tests/gpu/conftest.py": ("True", "False")}) == {"tests/gpu/test_it.py"}


def test_a_fixture_that_only_another_library_asks_for_serves_every_test():
    files = {"tests/conftest.py": "import lib, pytest\n@pytest.fixture\ndef anyio_backend(): lib.f()", IT: ""}
    assert selected(files, BREAK_F) == {IT, OTHER}


def test_a_new_test_file_runs_with_its_namesakes():
    assert selected({}, {"tests/gpu/test_other.py": "def test(): pass"}) == {"tests/gpu/test_other.py", OTHER}


@pytest.mark.parametrize(
    "registry, entry",
    [
        ("R = {}\ndef add(f): R[f.__name__] = f\nfind = R.get", "@add\ndef f(): return h()"),
        ("R = {}\ndef add(n):\n def inner(f): R[n] = f\n return inner\nfind = R.get", "@add('f')\ndef f(): h()"),
        ("R = {}\ndef add(n): return lambda f: R.setdefault(n, f)\nfind = R.get", "@add('f')\ndef f(): h()"),
        ("R = {}\ndef put(t, f): t['f'] = f\ndef add(f): put(R, f)\nfind = R.get", "@add\ndef f(): h()"),
        ("R = {}\ndef add(f):\n t = R.get(1)\n t['f'] = f\nfind = R.get", "@add\ndef f(): h()"),
        ("def add(f):\n global one\n one = f\ndef find(_): return one", "@add\ndef f(): h()"),
        ("class R:\n def put(self, f): self.f = f\nr = R()\nadd = r.put\ndef find(_): r.f", "@add\ndef f(): h()"),
        ("def m():\n t = {}\n def a(f): t[1] = f\n return a, t.get\nadd, find = m()", "@add\ndef f(): h()"),
        ("add = {}\nfind = add.get", "add['f'] = h"),
        ("add = []\ndef find(_): return add[0]", "add.append(h)"),
        ("R = {}\nclass add:\n def __init_subclass__(c): R[1] = c\nfind = R.get", "class F(add): x = h"),
        (
            "R = {}\nclass M(type):\n def __init__(c): R[1] = c\nclass add(metaclass=M): 0\nfind = R.get",
            "class F(add): x = h",
        ),
        ("class add: pass\ndef find(_): return add.__subclasses__()", "class F(add): x = h"),
        ("R = []\nclass add:\n def __init__(self, f): R.append(f)\ndef find(_): R", "x = add(h)"),
        ("import functools\n@functools.singledispatch\ndef add(x): 0\nfind = add", "@add.register\ndef f(x: int): h()"),
    ],
)
def test_what_is_registered_is_reached_through_the_registry(registry, entry):
    module = "from .registry import add\nfrom .c import h\n" + entry
    files = {**REGISTRY, "lib/registry.py": registry, "lib/a.py": module, "lib/c.py": "def h(): return 1"}
    assert selected(files, {"lib/c.py": ("1", "0")}) == {IT}
    assert selected(files, {"lib/a.py": (entry, "")}) == ALL
    assert selected(files, {"lib/__init__.py": ("from . import a", "")}) == ALL


def test_plugins_that_are_found_at_import_time_have_their_effects():
    files = {
        **REGISTRY,
        "lib/__init__.py": """
            import importlib, pkgutil
            from .b import g
            for each in pkgutil.iter_modules(__path__): importlib.import_module(each.name)
            """,
        "lib/registry.py": "R = {}\nfind = R.get",
        "lib/a.py": "from .registry import R\ndef f(): return 1\nR['f'] = f",
    }
    found = selected(files, BREAK_F)
    assert found == ALL or IT in found


def test_names_that_a_computed_import_may_replace_cannot_be_followed():
    swap = "\nimport importlib, os\ndef swap(): globals()['g'] = importlib.import_module(os.getenv('X')).f\nswap()"
    assert OTHER in reach({"lib/b.py": BASE["lib/b.py"] + swap}, BREAK_F).always


LOADER = "import importlib\ndef backend(key): return importlib.import_module(f'lib.{key}.kernel')"
BACKENDS = {
    "lib/x/kernel.py": "def run(): return 1",
    "lib/y/__init__.py": "",
    "lib/y/kernel.py": "def run(): return 2",
    "tests/test_x.py": "from lib.load import backend\ndef test(): backend('x')",
    "tests/test_y.py": "from lib.load import backend\ndef test(): backend('y')",
    "tests/test_any.py": "from lib.load import backend\ndef test(key): backend(key)",
}


@pytest.mark.parametrize(
    "loader, keys",
    [
        (LOADER, "x any"),
        (LOADER.replace("return", "return backend('x') or"), "x y any"),
        (LOADER.replace("return", "key = other(key); return"), "x y any"),
    ],
)
def test_an_import_by_key_loads_that_key_alone_unless_the_loader_may_choose_another(loader, keys):
    found = selected({**BACKENDS, "lib/load.py": loader}, {"lib/x/kernel.py": ("1", "0")})
    assert found == {f"tests/test_{key}.py" for key in keys.split()}


def test_a_transformers_model_is_reached_through_its_config_or_by_name():
    auto = "from transformers import AutoModel\n"
    files = {
        "lib/c.py": auto + "from .a import f\nclass MyConfig: pass\nAutoModel.register(MyConfig, f)",
        "tests/test_config.py": auto + "from lib.c import MyConfig\ndef test(): AutoModel.from_config(MyConfig())",
        "tests/test_name.py": auto + "def test(): AutoModel.from_pretrained('mine')",
        "tests/test_another.py": auto + "def test(config): AutoModel.from_config(config)",
    }
    assert selected(files, BREAK_F) == {"tests/test_config.py", "tests/test_name.py"}


def test_a_torch_operator_is_reached_through_torch_ops():
    files = {
        "lib/a.py": "import torch\n@torch.library.custom_op('lib::f')\ndef f(): return 1",
        IT: "import lib, torch\ndef test(): torch.ops.lib.f()",
    }
    assert selected(files, BREAK_F) == {IT}


@pytest.mark.parametrize(
    "files, edits, why",
    [
        ({}, {"lib/kernel.cu": ""}, "lib/kernel.cu changed, and is not Python source"),
        ({}, {"setup.py": "x = 1"}, "setup.py changed, and no test imports it"),
        ({}, {"tests/data/case.py": "x = 1"}, "no test imports it"),
        ({}, {"lib/a.py": None}, "lib/a.py was deleted"),
        ({"tests/test_base.py": "", IT: "import test_base"}, {"tests/test_base.py": None}, "was deleted"),
        ({IT: "import os\nos.environ['A'] = '1'"}, {IT: None}, "effects"),
        ({}, {"tests/__init__.py": ""}, "changes how the files beside it are imported"),
        ({}, {"lib/a.py": ("return 1", "return (")}, "lib/a.py has syntax that ci-gen's Python"),
        ({"lib/b.py": "def g(:"}, BREAK_F, "lib/b.py has syntax"),
        ({}, {"lib/a.py": "import torch\ntorch.empty = None"}, "lib/a.py:2 changed, and has effects"),
        ({}, {"lib/a.py": "from . import b\nb.g = None"}, "lib/a.py:2 changed, and has effects"),
        ({}, {"lib/a.py": "import torch\ntorch.set_default_dtype(1)"}, "effects"),
        ({}, {"lib/a.py": "import flask\n@flask.route\ndef f(): pass"}, "effects"),
        ({}, {"lib/a.py": ("def f", "import gevent_patches\ndef f")}, "may import a library for its effects"),
        ({"lib/b.py": "import atexit, lib.a\natexit.register(lib.a.f)"}, BREAK_F, "lib/b.py:2 can make that matter"),
        ({"conftest.py": "import lib\ndef pytest_configure(): lib.f()"}, BREAK_F, "conftest.py:2 can make that matter"),
        ({"pyproject.toml": '[project.entry-points.pytest11]\nmine = "lib.a"'}, BREAK_F, "entry point"),
    ],
)
def test_what_cannot_be_placed_runs_everything(files, edits, why):
    assert why in reach(files, edits).everything


@pytest.mark.parametrize(
    "files, edits",
    [
        ({}, {"lib/unused.py": "def h(): pass"}),
        ({IT: "def test(): pass"}, {IT: None}),
        ({"pyproject.toml": '[project.scripts]\nmine = "lib.unused:main"'}, {"lib/unused.py": "def main(): pass"}),
    ],
)
def test_a_change_can_reach_no_test(files, edits):
    assert selected(files, edits) == set()


@pytest.mark.parametrize(
    "source, why",
    [
        ("import subprocess\ndef test(): subprocess.run(['tool'])", "starts a process"),
        ("from subprocess import run as go\ndef test():\n    go('tool')", "starts a process"),
        ("def test(pytester): pass", "starts a process"),
        ("import importlib\ndef test(_, name): importlib.import_module(name)", "does not name"),
        ("from importlib import import_module as load\ndef test(name): load(name)", "does not name"),
        ("import runpy\ndef test(path): runpy.run_path(path)", "does not name"),
        ("import glob\ndef test():\n    glob.glob('*.py')", "reads source files"),
    ],
)
def test_a_test_that_cannot_be_followed_always_runs(source, why):
    assert why in reach({IT: source}, {"lib/b.py": ("2", "0")}).always[IT]


def test_asking_a_gpu_tool_is_followed():
    files = {"lib/a.py": "import subprocess\ndef f(): subprocess.run(['nvidia-smi', '-L'])", IT: "from lib import f"}
    assert selected(files, {"lib/b.py": ("2", "0")}) == {OTHER}


def pytest_in(root, *arguments):
    command = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    "files, path, content",
    [
        ({}, "lib/a.py", "def f(): return 1\nx = 1 / 0"),
        (
            {IT: "import lib.d", "lib/c.py": "__all__ = ['C']\nC = 1", "lib/d.py": "from .c import *"}
            | {"tests/test_c.py": "import lib.c"},
            "lib/c.py",
            "__all__ = ['C']",
        ),
        ({"tests/test_a.py": "import pytest\npytest.importorskip('absent')\nimport lib"}, "lib/a.py", "f = 1 / 0"),
        (
            {IT: "import lib.c\ndef test(): pass", "lib/c.py": "from .a import unrelated"},
            "lib/a.py",
            "def f(): return 1",
        ),
        (
            {IT: "def test():\n    import lib.c", "lib/c.py": "from .a import unrelated\nx = 1 / unrelated()"},
            "lib/a.py",
            "def f(): return 1\ndef unrelated(): return 0",
        ),
        (
            {
                IT: "import lib.d",
                "tests/test_z.py": "import lib.c",
                "lib/c.py": "C = 1",
                "lib/d.py": "import lib.c\nD = 1",
            },
            "lib/c.py",
            "from .d import D\nC = 1",
        ),
    ],
)
def test_a_selected_test_fails_when_an_import_breaks(tmp_path, files, path, content):
    write(tmp_path, {**BASE, **files})
    before = (tmp_path / path).read_bytes()
    write(tmp_path, {path: content})
    found = python.reach(str(tmp_path), [path], python.test_files(str(tmp_path), "", []), lambda _: before, None)
    assert found.chains and not found.everything
    assert pytest_in(tmp_path, *sorted(found.chains)).returncode in (1, 2)


@pytest.mark.parametrize(
    "config, directory, arguments",
    [
        ({}, "", []),
        ({}, "a", ["-k", "test", "--ignore=deep"]),
        ({"setup.cfg": "[tool:pytest]\ntestpaths = a\nnorecursedirs = deep"}, "", ["--doctest-modules"]),
        ({"tox.ini": "[pytest]\ntestpaths = a"}, "b", ["--doctest-glob", "*.rst"]),
        ({"pytest.ini": "[pytest]\naddopts = --ignore-glob=*deep*"}, "", ["a", "b/check_b.py::test"]),
        (
            {"pyproject.toml": "[tool.pytest.ini_options]\npython_files = [\n  'check_*.py', # ours\n  \"test_a.py\"]"},
            "",
            [],
        ),
    ],
)
def test_the_listed_files_are_those_that_pytest_collects(tmp_path, config, directory, arguments):
    module = 'def test():\n    """\n    >>> 1\n    1\n    """'
    names = "a/test_a.py a/lib.py a/deep/deep_test.py b/check_b.py b/test_b.py build/test_c.py"
    write(tmp_path, {**dict.fromkeys(names.split(), module), "b/test.txt": ">>> 1", "b/guide.rst": ">>> 1", **config})
    lines = pytest_in(tmp_path / directory, "--collect-only", *arguments).stdout.splitlines()
    collected = {Path(line.partition("::")[0]).name for line in lines if "::" in line}
    assert {Path(path).name for path in python.test_files(str(tmp_path), directory, arguments)} == collected


@pytest.mark.parametrize(
    "files, arguments",
    [({}, ["--pyargs", "lib"]), ({}, ["built"]), ({"conftest.py": "def pytest_collect_file(): pass"}, [])],
)
def test_some_collections_cannot_be_told(tmp_path, files, arguments):
    write(tmp_path, {**BASE, **files})
    assert python.test_files(str(tmp_path), "", arguments) is None


def test_the_cache_follows_edits_and_survives_damage(tmp_path):
    root, cache = tmp_path / "project", tmp_path / "cache"
    write(root, {**BASE, IT: "from lib import f"})

    def chosen():
        return set(python.reach(str(root), ["lib/b.py"], [IT, OTHER], lambda _: b"def g(): 0", str(cache)).chains)

    assert chosen() == chosen() == {OTHER}
    write(root, {IT: "from lib import g"})
    assert chosen() == {IT, OTHER}
    for file in cache.iterdir():
        file.write_bytes(file.read_bytes()[:-9])
    assert chosen() == {IT, OTHER}


def test_a_file_is_followed_through_a_link(tmp_path):
    write(tmp_path, {**BASE, IT: "from alias.b import g"})
    (tmp_path / "alias").symlink_to("lib")
    found = python.reach(str(tmp_path), ["lib/b.py"], [IT, OTHER], lambda _: b"def g(): 0", None)
    assert set(found.chains) == {IT, OTHER}


def test_shortening_a_file_loses_no_reference():
    shortened = 0
    for path in sorted((CHECKOUT / "ci_gen").rglob("*.py")):
        source = path.read_bytes()
        shortened += len(abridge.abridged(source) or source) < len(source)
        full = summary.statements_of(ast.parse(source), source)
        for short, whole in zip(summary.summarise(source), full, strict=True):
            kept = {*short.uses, *(called for called, _ in short.named_calls)}
            for use in (*whole.uses, *(called for called, _ in whole.named_calls)):
                assert any(f"{use}.".startswith(f"{each}.") for each in kept), (path, whole.line, use)
            assert (short.line, set(short.marks)) == (whole.line, set(whole.marks))
            assert set(short.strings) >= {each for each in whole.strings if f'"{each}"'.encode() in source}
    assert shortened > 20


def test_it_runs_on_python_39(python39, tmp_path):
    write(tmp_path, BASE)
    program = f"""
        from ci_gen.runtime.job.affected import python
        root = {str(tmp_path)!r}
        print(*python.reach(root, ["lib/b.py"], python.test_files(root, "", []), lambda _: b"", root + "/.c").chains)
        """
    done = subprocess.run([python39, "-Bc", dedent(program)], cwd=CHECKOUT, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (OTHER + "\n", "")
