"""The steps that build and test a project, for each build system. A run without tests must fail."""

import re
import shlex
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field

from ci_gen.adopt.init import cmake as cmake_files
from ci_gen.adopt.init.gpus import VENDORS, GpuCode, Vendor
from ci_gen.adopt.init.survey import CODE, Tree, is_ours
from ci_gen.spec.model import Data

OUT = ".ci-build"
_MAKE_OUT = f"mkdir -p {OUT} && echo '*' > {OUT}/.gitignore"
_CORES = '"$(getconf _NPROCESSORS_ONLN)"'
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_UNITTEST_FILE = r"(^|/)tests?\.py$"
_GPU_WORD = re.compile(r"(?<![a-z])(gpu|cuda|rocm)(?![a-z])")
_MUCH = 0.05  # with a smaller share of the files, Python only serves a project in another language
_SIDE_BY_SIDE = "Tests run side by side."
_IDLE = "^ *((echo|printf|true|:)( [^;&|]*)?|for [^ ]+ in *;.*)?$"  # a command that runs no test
_AUTOMAKE = {
    "passed": "^(PASS|XFAIL): (?P<name>.+)",
    "failed": "^(FAIL|XPASS|ERROR): (?P<name>.+)",
    "skipped": "^SKIP: ",
}
# Verdicts in words, but not a count of none, such as "FAILED: 0" or "0 tests passed".
_WORDS = {
    "passed": r"(?<!\b0 )(?<!\b0 tests )\b(PASS(ED)?|[Pp]assed)\b(?!:? +0\b)",
    "failed": r"(?<!\b0 )\bFAIL(ED)?\b(?!:? +0\b)|\b[1-9]\d* failed",
}


@dataclass(frozen=True)
class Step:
    name: str
    commands: list[str]
    comment: str = ""
    results: Data | None = None
    tests: Data | None = None


@dataclass(frozen=True)
class Narrowing:
    """How a component runs only the tests in its folder."""

    has_tests: Callable[[Tree], bool]
    step: Callable[[str], Step]  # from the folder's path
    env: Data | None = None


@dataclass(frozen=True)
class Recipe:
    title: str
    steps: list[Step]  # the last one tests
    matrix: Data = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    narrowing: Narrowing | None = None
    switches: dict[Vendor, str] = field(default_factory=dict)  # the build flags that turn optional GPU code on
    without_gpu: str = ""  # the flags, each after a space, for a host that has none
    gpu_tests: Step | None = None  # those that their names set apart, if there is no switch


def cmake(tree: Tree, code: GpuCode) -> Recipe:
    flags = "".join(f" -D{name}=ON" for name in cmake_files.test_options(tree))
    folder = f'"{OUT}/$MATRIX_TYPE"'
    build = [
        _MAKE_OUT,
        f'cmake -S . -B {folder} "${{BUILD_FLAGS[@]}}"{flags}',
        f"cmake --build {folder} --parallel {_CORES}",
    ]

    def test(within: str = "") -> Step:
        where = f"{OUT}/$MATRIX_TYPE/{within}".rstrip("/")
        return Step("test", [], _SIDE_BY_SIDE, tests={"ctest": f'--test-dir "{where}"'})

    switches = {vendor: names for vendor in VENDORS if (names := _gpu_options(tree, vendor, code))}
    options = dict.fromkeys(name for names in switches.values() for name in names)
    off = "".join(f" -D{name}=OFF" for name in options if cmake_files.is_on_by_default(tree, name))
    return Recipe(
        "CMake",
        [Step("build", build), test()],
        {"type": {name: f"-DCMAKE_BUILD_TYPE={name.title()}" for name in ("debug", "release")}},
        narrowing=Narrowing(lambda own: "CMakeLists.txt" in own.files and cmake_files.has_tests(own), test),
        switches={vendor: " ".join(f"-D{name}=ON" for name in names) for vendor, names in switches.items()},
        without_gpu=off,
    )


def _gpu_options(tree: Tree, vendor: Vendor, code: GpuCode) -> list[str]:
    """Those that build the code for this vendor's GPUs. Alone, a general one is for the vendor that is most used."""
    own, general = cmake_files.switch(tree, vendor.word), cmake_files.general_switch(tree)
    return list(filter(None, [general, own])) if own or vendor in code.vendors[:1] else []


def autotools(tree: Tree, _: GpuCode) -> Recipe:
    if "configure" in tree.files:
        prepare = []
    elif script := tree.first("autogen.sh", "bootstrap", "bootstrap.sh"):
        prepare = [f"NOCONFIGURE=1 bash {script}"]
    else:
        prepare = ["autoreconf --force --install"]
    # Such a project builds a component only when asked to.
    on_request = "--with-components" in tree.text("configure")
    configure = './configure ${IS_COMPONENT:+--with-components="$CI_COMPONENT"}' if on_request else "./configure"
    build = Step("build", [*prepare, configure, f"make -j{_CORES}"])
    if "Makefile.am" in tree.files:
        test = Step("test", ["make check VERBOSE=1"], "Automake prints a line for each test.", _AUTOMAKE)
        return Recipe("autotools", [build, test])
    test, notes = _make_test(tree, tree.text("Makefile.in") + "\n" + tree.text("Makefile.inc"))

    def programs(folder: str) -> Step:
        listing = f'find "{folder}/tests" -type f -perm -u+x ! -name "*.*"'
        results = test.results and test.results | {"skipped": r"\bSKIPPED\b"}
        return Step("test", ['"$CI_TEST"'], results=results, tests={"list": listing, "timeout-minutes": 5})

    narrowing = Narrowing(lambda own: "tests/Makefile" in own.files, programs, {"IS_COMPONENT": "1"})
    return Recipe("autotools", [build, test], notes=notes, narrowing=narrowing if on_request else None)


def make(tree: Tree, _: GpuCode) -> Recipe:
    names = [tree.first(*_MAKEFILES) or "", *sorted(name for name in tree.files if name.endswith(".mk"))]
    test, notes = _make_test(tree, "\n".join(map(tree.text, names)))
    return Recipe("Make", [Step("build", ["make"]), test], notes=notes)


def _test_target(makefile: str) -> str | None:
    rules = re.findall(r"(?m)^([^\s:=#][^:=#\n]*)::?(?!=)(.*)(\n(?:#.*\n|\n)*\t)?", makefile.replace("\\\n", " "))
    # A target that only builds, as in `check: all`, tests nothing.
    real = {
        name
        for names, rest, recipe in rules
        if recipe or set(rest.split()) - {"all", "build"}
        for name in names.split()
    }
    return next((name for name in ("fulltest", "check", "test", "tests") if name in real), None)


def _make_test(tree: Tree, makefile: str) -> tuple[Step, tuple[str, ...]]:
    target = _test_target(makefile)
    script = tree.first("run_tests.sh", "run-tests.sh", "runtests.sh", "test.sh")
    if target:
        guard = f"grep -qvE '{_IDLE}' < <(make --dry-run --silent {target})"
        commands = [f"{guard} ||", f'  {{ echo "no test ran: make {target} has nothing to run"; exit 1; }}']
        commands.append(f"make {target}")
    elif script:
        commands = [f"bash {script}"]
    else:
        return _missing("test"), ("No test target was found, so the job fails until you name the tests.",)
    sources = sorted(name for name in tree.files if "test" in name.lower() and name.lower().endswith(CODE))
    said = re.compile(r"""(print|puts|echo|cout).*(\b|\\n)(PASS(ED)?|[Pp]assed)\b""")
    if said.search(makefile) or any(said.search(tree.text(name)) for name in sources):
        return Step("test", commands, "A line must say that a test passed, and none that one failed.", _WORDS), ()
    comment = "Only the exit status counts. If the tests print verdicts, add results: {passed: ..., failed: ...}."
    return Step("test", commands, comment), ("The tests are judged by exit status alone; see `results` in the spec.",)


def python(tree: Tree, code: GpuCode) -> Recipe:
    project, gpu = _pyproject(tree), code.needed
    wanted = ("test", "tests", "testing", "dev")
    offered = project.get("project", {}).get("optional-dependencies", ())
    extras = [name for name in wanted if name in offered][:1]
    if gpu and gpu.module in offered:
        extras.append(gpu.module)
    group = next((name for name in wanted if name in project.get("dependency-groups", ())), "")
    forms = ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "requirements/{}.txt")
    lists = (tree.first("requirements.txt"), tree.first(*(f.format(name) for name in wanted for f in forms)))
    install = [
        *(["--editable", f".[{','.join(extras)}]" if extras else "."] if _is_package(tree) else []),
        *(["--group", group] if group else []),
        *(word for name in lists if name for word in ("-r", name)),
    ]
    pip = f"{OUT}/venv/bin/python -m pip install"
    setup = [_MAKE_OUT, f"python3 -m venv --clear {OUT}/venv"]
    if group:
        setup.append(f"{pip} 'pip>=25.1'")
    setup += [f"{pip} pytest {shlex.join(install)}".strip(), f'echo "$PWD/{OUT}/venv/bin" >> "$GITHUB_PATH"']

    def test(arguments: str) -> Step:
        comment = f"{_SIDE_BY_SIDE} With `affected: true`, only those that a change reaches."
        return Step("test", [], comment, tests={"pytest": arguments})

    narrowing = Narrowing(lambda own: bool(_pytest_files(own)), lambda folder: test(f'"{folder}"'))
    arguments = _pytest_arguments(tree)
    words = sorted({word for name in _pytest_files(tree) for word in _GPU_WORD.findall(name)})
    return Recipe(
        "Python",
        [Step("install", setup), test(shlex.join(arguments))],
        narrowing=narrowing,
        gpu_tests=test(shlex.join([*arguments, "-k", " or ".join(words)])) if words and not gpu else None,
    )


def _pytest_arguments(tree: Tree) -> list[str]:
    """The one folder that holds all the tests, or the files that pytest would not find by itself."""
    tops = {name.partition("/")[0] for name in _pytest_files(tree)}
    if not tops:
        return sorted(name for name in tree.files if re.search(_UNITTEST_FILE, name))
    return list(tops) if tops in ({"test"}, {"tests"}) else []


def _pytest_files(tree: Tree) -> list[str]:
    return [name for name in tree.files if re.search(r"(^|/)test_[^/]*\.py$|_test\.py$", name) and is_ours(name)]


def _pyproject(tree: Tree) -> Data:
    try:
        return tomllib.loads(tree.text("pyproject.toml"))
    except tomllib.TOMLDecodeError:
        return {"project": {}}  # pip will say what is wrong with it


def _is_package(tree: Tree) -> bool:
    """A pyproject.toml may also just configure a tool."""
    return "setup.py" in tree.files or bool(_pyproject(tree).keys() & {"project", "build-system"})


def _missing(name: str) -> Step:
    message = f"no test ran: put your {name} command in component_specs/_project.yml"
    return Step(name, [f'echo "{message}"', "exit 1"], f"Replace this with the command to {name} the project.")


SYSTEMS: dict[str, Callable[[Tree, GpuCode], Recipe]] = {
    "cmake": cmake,
    "autotools": autotools,
    "python": python,
    "make": make,
}
UNKNOWN = Recipe(
    "no known build system",
    [_missing("build and test")],
    notes=("The job fails until you name the commands that build and test the project.",),
)


def detect(tree: Tree) -> list[str]:
    """The build systems that the folder has. Those that have tests come first, and of them the likeliest."""
    python_tests = _pytest_files(tree) or [name for name in tree.files if re.search(_UNITTEST_FILE, name)]
    compiled = (name for name in tree.files if name.lower().endswith(CODE) and not name.endswith((".py", ".sh")))
    compiled_tests = [name for name in compiled if "test" in name.lower() and is_ours(name)]
    is_package, has_cmake = _is_package(tree), "CMakeLists.txt" in tree.files
    has_configure = tree.first("configure.ac", "configure.in", "configure")
    has_much_python = sum(name.endswith(".py") for name in tree.files) >= _MUCH * len(tree.files)
    signs = [
        ("python", is_package and len(python_tests) > len(compiled_tests)),  # any CMake only builds its extension
        ("cmake", has_cmake and cmake_files.has_tests(tree)),
        ("autotools", has_configure),
        ("python", is_package and python_tests),
        ("make", _test_target(tree.text(tree.first(*_MAKEFILES) or ""))),
        ("cmake", has_cmake),
        ("make", tree.first(*_MAKEFILES)),
        ("python", is_package or (python_tests and has_much_python)),
    ]
    return list(dict.fromkeys(name for name, sign in signs if sign))
