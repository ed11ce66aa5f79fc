"""Idioms through which a change can break a test unseen. Each test is run, to show that the change does break it."""

import os
import sys
from pathlib import Path

import pytest

from ci_gen.runtime.job.affected import python
from tests.job.test_affected_python import ALL, BASE, BREAK_F, IT, OTHER, reach, selected, write

C, R, CONFTEST, DECOY = "lib/c.py", "lib/r.py", "tests/conftest.py", "tests/test_decoy.py"
FIXTURE = "import os, pytest, lib\n@pytest.fixture\ndef one(): os.environ['V'] = str(lib.f()); return lib.f()"
LAZY_MODULE = """
    import importlib, types
    class Lazy(types.ModuleType):
        def __init__(self, name, path, table):
            super().__init__(name)
            self.__path__, self.table = path, table
        def __getattr__(self, name):
            if name not in self.table: raise AttributeError(name)
            return getattr(importlib.import_module('.' + self.table[name], self.__name__), name)
    """
DECLARED = """
import importlib, sys, typing
TABLE = {'f': 'a', 'g': 'b', 'unrelated': 'a'}
if typing.TYPE_CHECKING:
    from .a import f
    from .b import g
"""
LAZY_PACKAGES = [
    {
        "lib/lazy.py": LAZY_MODULE,
        "lib/__init__.py": f"from .lazy import Lazy{DECLARED}else:\n"
        "    sys.modules[__name__] = Lazy(__name__, __path__, TABLE)",
    },
    {
        "lib/lazy.py": "import importlib\n"
        "def load(table, name): return getattr(importlib.import_module('lib.' + table[name]), name)",
        "lib/__init__.py": f"from .lazy import load{DECLARED}def __getattr__(name): return load(TABLE, name)",
    },
]


def calls(source):
    """The test calls `h`."""
    return {C: "from .a import f\n" + source, IT: "from lib.c import h\ndef test(): assert h() == 1"}


def registers(registry, entry):
    """The test calls `find`, and takes no name from the module that makes the entry."""
    return {
        R: registry,
        C: "from .r import *\nfrom .a import f\n" + entry,
        IT: "import lib.c\nfrom lib.r import find\ndef test(): assert find() == 1",
    }


def patches(source):
    return registers("class K: pass\ndef find(): return K().m()", source)


def asks(conftest, test="def test(one): assert one == 1", **files):
    return {CONFTEST: conftest, IT: test, **files}


def back_end(source, copy="globals()[name] = getattr(module, name)", test="from lib.c import h"):
    """The test calls `h`, which lib/back.py replaces."""
    return {
        "lib/back.py": "from .a import f\n" + source,
        C: "import importlib\ndef h(): return 7\ndef k(): return 8\n"
        "def replace(path):\n module = importlib.import_module(path)\n"
        f" for name in module.__all__: {copy}\n"
        "replace(''.join(['lib', '.', 'back']))",
        IT: test + "\ndef test(): assert h() == 1",
    }


def starts(lines):
    """The test starts `cmd`, which must run `CHECK`."""
    return {
        IT: "import subprocess, sys\nCHECK = 'import l' + 'ib; assert l' + 'ib.f()'\n"
        f"def test():\n {lines}\n subprocess.run(cmd, check=True)"
    }


NEW_H = "def h(): return f()\n__all__ = ['h']"
FOR_DOCTESTS = "import pytest, lib\n@pytest.fixture(autouse=True)\ndef names(doctest_namespace):\n"
FOR_DOCTESTS += " doctest_namespace['lib'] = lib"
HOOKED = "R = []\nclass B:\n def __init_subclass__(c): R.append(c)\ndef find(): return R[0].m()"
TABLE = "import functools\nR = {}\ndef find(): return R[1]()\n"
PUT = "def put(v, n=1): R[n] = v\n"
ADDED = "@add(1)\ndef z(): return f()"
ASKED = {DECOY: "def test(one): pass"}
IDIOMS = {
    "replaced by a back end": back_end(NEW_H),
    "replaced by an alias": back_end("from .a import f as h\n__all__ = ['h']"),
    "replaced through a star": back_end("from .d import *\n__all__ = ['h']") | {"lib/d.py": "from .a import f as h"},
    "replaced, and used at home": back_end(NEW_H, test="from lib.c import at_home as h")
    | {C: back_end("")[C] + "\ndef at_home(): return h()"},
    "added by a back end": back_end("def new(): return f()\n__all__ = ['new']", test="from lib.c import new as h"),
    "replaced under another name": back_end("__all__ = ['f']", copy="globals()['h'] = getattr(module, name)"),
    "back end used besides": back_end(
        "k = 0\n__all__ = ['k']", copy="globals()[name] = getattr(module, name); h.__code__ = module.z.__code__"
    )
    | {"lib/back.py": "k = 0\n__all__ = ['k']\ndef z():\n from lib.a import f\n return f()"},
    "command in a variable": starts("cmd = [sys.executable, '-c', CHECK]"),
    "program put in later": starts("cmd = ['nvcc', '-c', CHECK]; cmd[0] = sys.executable"),
    "program put in front": starts("cmd = ['nvcc']; cmd.insert(0, CHECK); cmd[:0] = [sys.executable, '-c']"),
    "command added to": starts("cmd = []; cmd += [sys.executable, '-c', CHECK]"),
    "doctest fixture that does more": asks(FOR_DOCTESTS + "\n assert lib.f()", "def test(): pass"),
    "importer from a local import": calls(
        "def h(name='li' + 'b'):\n from importlib import import_module\n return import_module(name).f()"
    ),
    "quoted field": calls(
        "import typing\nclass B: v = f\nclass A: b: 'B'\ndef h(): return typing.get_type_hints(A)['b'].v()"
    ),
    "eval": {IT: "import lib\ndef test():\n assert eval('lib.f()') == 1"},
    "locals": calls("def k(): return f()\nOPS = dict(locals())\ndef h(): return OPS['k']()"),
    "own module": calls(
        "import sys\nclass A: 0\ndef k(): return f()\ndef h(): return getattr(sys.modules[A.__module__], 'k')()"
    ),
    "loaded modules": calls("import sys\ndef h(): return dict(sys.modules.items())['lib' + chr(46) + 'a'].f()"),
    "timeit": {IT: "import timeit\ndef test(): timeit.timeit('assert f() == 1', 'from lib import f', number=1)"},
    "source by __file__": {
        IT: "import lib.a, pathlib\ndef test(): assert '1' in pathlib.Path(lib.a.__file__).read_text()"
    },
    "source by name": calls("import pathlib\ndef h(): return '1' in pathlib.Path('lib', 'a.py').read_text()"),
    "namespace portions": {
        "one/ns/x.py": "from lib import f",
        "two/ns/y.py": "from . import x",
        IT: "import sys\nsys.path += ['one', 'two']\nfrom ns.y import x\ndef test(): assert x.f() == 1",
    },
    "__path__": {
        "lib/sub/__init__.py": "__path__.append('extra')",
        "extra/z.py": "from lib import f",
        IT: "from lib.sub.z import f\ndef test(): assert f() == 1",
    },
    "listed plugins": {
        "lib/plugins/one.py": "from ..a import f\nfrom ..r import R\nR.append(f)",
        "lib/plugins/__init__.py": "import importlib, pkgutil\n"
        "for each in pkgutil.iter_modules(__path__): importlib.import_module(f'{__name__}.{each.name}')",
        R: "R = []",
        IT: "import lib.plugins, lib.r\ndef test(): assert lib.r.R[0]() == 1",
    },
    "own version": {
        **calls("import importlib\ndef h(*, name='lib'):\n m = importlib.import_module(name)\n return m.__version__"),
        "lib/__init__.py": BASE["lib/__init__.py"] + "\n__version__ = f()",
    },
    "method by decorator": patches(
        "def go(c):\n def d(m): setattr(c, 'm', m)\n return d\n@go(K)\ndef m(s): return f()"
    ),
    "method by call": patches("def go(c):\n c.m = lambda s: f()\n return 1\nok = go(K)"),
    "method by loop": patches("def go():\n for c in [K]: c.m = lambda s: f()\n return 1\nok = go()"),
    "__set_name__": registers(
        "R = []\nclass F:\n def __init__(self, v): self.v = v\n def __set_name__(self, *_): R.append(self.v)\n"
        "def find(): return R[0]()",
        "class M: x = F(f)",
    ),
    "operator": registers("class T:\n def __lshift__(s, v): s.v = v\nR = T()\ndef find(): return R.v()", "R << f"),
    "__setitem__": registers(TABLE + "class T:\n def __setitem__(s, k, v): R[k] = v\nt = T()", "t[1] = f"),
    "inherited table": registers("class B: r = {}\nclass S(B): 0\ndef find(): return B.r[1]()", "S.r[1] = f"),
    "decorator by partial": registers(TABLE + PUT + "def add(n): return functools.partial(put, n=n)", ADDED),
    "decorator by name": registers(TABLE + PUT + "def add(n): return put", ADDED),
    "decorator by factory": registers(TABLE + PUT + "def make(): return put\ndef add(n): return make()", ADDED),
    "decorator by method": registers(
        TABLE + PUT + "class T:\n def add(self, n): return put\nt = T()", ADDED.replace("add", "t.add")
    ),
    "decorator object": registers(TABLE + "class P:\n def __call__(s, v): R[1] = v\ndef add(n): return P()", ADDED),
    "nonlocal": registers(
        "def make():\n v = 0\n def add(x):\n  nonlocal v\n  v = x\n return add, lambda: v()\nadd, find = make()",
        "@add\ndef z(): return f()",
    ),
    "cached table": registers(
        "import functools\n@functools.cache\ndef table(): return {}\ndef find(): return table()[1]()\n"
        "def add(v):\n t = table()\n t[1] = v",
        "@add\ndef z(): return f()",
    ),
    "__globals__": calls("def j(): 0\ndef k(): return f()\ndef h(): return j.__globals__['k']()"),
    "wrapped module": calls(
        "import sys\ndef h(): return 1\nclass W:\n def __init__(self, m): self.m = m\n"
        " def __getattribute__(self, n): return f if n == 'h' else getattr(object.__getattribute__(self, 'm'), n)\n"
        "sys.modules[__name__] = W(sys.modules[__name__])"
    ),
    "subclass by type": registers(HOOKED, "Z = type('Z', (B,), {'m': f})"),
    "subclass by factory": registers(HOOKED, "def make():\n class Z(B): m = f\n return Z\nZ = make()"),
    "test by another name": asks(
        FIXTURE, "def check(one): assert one == 1", **ASKED, **{"pytest.ini": "[pytest]\npython_functions = check"}
    ),
    "test by factory": asks(
        FIXTURE,
        "from make import make\ntest = make()",
        **ASKED,
        **{"tests/make.py": "def make():\n def test(one): assert one == 1\n return test"},
    ),
    "usefixtures option": asks(
        FIXTURE,
        "import os\ndef test(): assert os.environ['V'] == '1'",
        **ASKED,
        **{"pytest.ini": "[pytest]\nusefixtures =\n  one"},
    ),
    "fixture by call": asks("import pytest, lib\nmade = pytest.fixture(name='one')(lambda: lib.f())"),
    "fixture by alias": asks(
        "import pytest, lib\nauto = pytest.fixture(autouse=True)\n@auto\ndef x(): assert lib.f()", "def test(): pass"
    ),
    "computed plugins": {
        "conftest.py": "pytest_plugins = [f'fx.{name}' for name in ['p']]",
        "fx/p.py": FIXTURE,
        IT: "def test(one): assert one == 1",
    },
    "imported plugin": asks(
        "def pytest_configure(config): config.pluginmanager.import_plugin('plug')", **{"plug.py": FIXTURE}
    ),
    "what a test class evaluates": {
        "tests/test_sets.py": "import lib, os\nclass Test:\n os.environ['V'] = str(lib.f())",
        IT: "import os\ndef test(): assert os.environ['V'] == '1'",
    },
}


def run_it(root):
    """Collects every file and runs one, in a copy of this process: starting pytest anew would take much longer."""
    child = os.fork()
    if not child:
        try:
            os.chdir(root)
            os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
            sys.path.insert(0, str(root))
            sys.dont_write_bytecode = True
            os._exit(pytest.main(["-q", "-p", "no:cacheprovider", "-k", Path(IT).name]))
        finally:
            os._exit(99)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", IDIOMS)
def test_a_change_that_breaks_a_test_selects_it(tmp_path, name):
    # The decoy uses the change and imports the modules, so that the test is not chosen for want of another.
    decoy = "from lib.a import f" + ("\nimport lib.c" if C in IDIOMS[name] else "")
    files = {DECOY: decoy, **IDIOMS[name]}
    found = selected(files, BREAK_F)
    assert found == ALL or IT in found
    write(tmp_path, {**BASE, **files})
    assert run_it(tmp_path) == pytest.ExitCode.OK
    write(tmp_path, {"lib/a.py": BASE["lib/a.py"].replace("return 1", "return 0")})
    assert run_it(tmp_path) == pytest.ExitCode.TESTS_FAILED


@pytest.mark.parametrize("package", LAZY_PACKAGES)
def test_a_lazy_name_is_followed_as_it_is_declared(package):
    undeclared = "tests/test_undeclared.py"
    files = {**package, IT: "from lib import f", undeclared: "from lib import unrelated"}
    assert selected(files, BREAK_F) == {IT, undeclared}
    assert selected(files, {"lib/__init__.py": ("'g': 'b'", "'g': 'a'")}) == {IT, OTHER, undeclared}
    assert selected(files, {"lib/lazy.py": ("return", "return not")}) == {IT, OTHER, undeclared}


@pytest.mark.parametrize("package", LAZY_PACKAGES)
@pytest.mark.parametrize("name", ["f", "unrelated"])
def test_importing_a_lazy_name_imports_its_module(package, name):
    files = {**package, C: f"from lib import {name}", IT: "import lib.c"}
    assert IT in selected(files, {"lib/a.py": BASE["lib/a.py"] + "\nx = 1 / 0"})


def test_a_new_body_of_a_registered_function_reaches_the_registry_alone():
    files = registers("R = []\ndef add(v): R.append(v)\ndef find(): return R[0]()", "@add\ndef z(): return 1")
    assert selected(files, {C: ("return 1", "return 0")}) == {IT}
    assert selected(files, {C: ("z()", "y()")}) == ALL


@pytest.mark.parametrize(
    "files",
    [
        {OTHER: "import lib.c\ndef test(): lib.c.h()"}
        | {C: "import typing\nif typing.TYPE_CHECKING:\n from .a import f\ndef h(x: 'f' = 0): pass"},
        {IT: "import lib, torch\nclass Test:\n torch.manual_seed(0)\n def test(self): lib.f()"},
        {IT: "import lib, torch\nx = torch.zeros(1)\nx[0] = lib.f()"},
        {IT: "import lib\nfrom torch import testing as t\nclass T: x = lib.f\nt.instantiate_parametrized_tests(T)"},
        {IT: "import lib\ndef test(): run('demo.py')", "examples/demo.py": "import lib, time\ntime.sleep(lib.f())"},
        {CONFTEST: "import subprocess, shutil\ndef pytest_configure(): subprocess.run([shutil.which('nvidia-smi')])"},
        {CONFTEST: "import inspect\ndef pytest_configure(config): print(inspect.getmodule(config).__name__)"},
        {OTHER: "import typing\ndef test(): print(typing)", "tests/typing/case.py": "import lib\nlib.f()"},
        {CONFTEST: "import subprocess\ndef pytest_configure():\n cmd = ['nvidia-smi', '-L']\n subprocess.run(cmd)"},
        {
            CONFTEST: "import subprocess, sys\ndef pytest_runtest_protocol(item):\n"
            " subprocess.run([sys.executable, '-m', 'pytest', '-q', item.nodeid])"
        },
        {CONFTEST: "def pytest_configure():\n from importlib import import_module\n import_module('lib.b').g()"},
        {CONFTEST: "import importlib\ndef pytest_configure(): importlib.import_module('lib')"},
        {CONFTEST: FOR_DOCTESTS},
        {OTHER: "from transformers import f\ndef test(): f()", "lib/transformers/__init__.py": "from ..a import f"},
        {OTHER: "import importlib\ndef test(name):\n m = importlib.import_module(name)\n m.__version__"},
    ],
)
def test_these_do_not_make_every_test_depend_on_a_change(files):
    assert selected({IT: "from lib import f", **files}, BREAK_F) == {IT}


def test_a_back_end_reaches_the_users_of_the_names_that_it_replaces():
    files = {**back_end(NEW_H), DECOY: "from lib.c import k\ndef test(): k()"}
    assert selected(files, BREAK_F) == {IT}
    assert selected(files, {C: ("return 8", "return 9")}) == {DECOY}
    assert IT in selected(files, {"lib/back.py": ("['h']", "[]")})


def test_doctests_use_what_a_fixture_gives_them():
    files = {CONFTEST: FOR_DOCTESTS, IT: "'>>> lib.f()'", DECOY: "from lib import f"}
    assert selected(files, BREAK_F) == {IT, DECOY}


def test_a_new_import_within_a_package_does_not_load_the_package_anew():
    files = {
        "lib/back/__init__.py": "import os\nos.environ['A'] = '1'",
        "lib/back/one.py": "def one(): return 1",
        "lib/back/two.py": "def two(): return 2",
        IT: "def test():\n from lib.back.one import one\n one()",
    }
    assert selected(files, {"lib/back/one.py": "from .two import two\ndef one(): return two()"}) == {IT}


def test_git_can_read_any_file():
    files = {IT: "import subprocess\ndef test(): subprocess.run(['git', 'grep', 'x'])"}
    assert IT in reach(files, BREAK_F).always


@pytest.mark.parametrize(
    "options, expected",
    [
        ("addopts = --our-flag", [OTHER]),
        ("addopts = --doctest-plus", ["tests/helper.py", OTHER]),
        ("doctest_plus = enabled", ["tests/helper.py", OTHER]),
        ("doctest_plus = enabled\ndoctest_rst = true", None),
    ],
)
def test_the_options_of_plugins_bear_on_what_is_collected(tmp_path, options, expected):
    write(tmp_path, {**BASE, "tests/helper.py": "", "test_top.py": "", "pytest.ini": "[pytest]\n" + options})
    assert python.test_files(str(tmp_path), "", ["tests"]) == expected
