"""The steps that build and test a project, for each build system. A run without tests must fail."""

import re
import shlex
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field

from ci_gen.adopt.init.survey import CODE, Tree
from ci_gen.spec.model import Data

OUT = ".ci-build"
_MAKE_OUT = f"mkdir -p {OUT} && echo '*' > {OUT}/.gitignore"
_CORES = '"$(getconf _NPROCESSORS_ONLN)"'
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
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


@dataclass(frozen=True)
class Recipe:
    title: str
    steps: list[Step]
    matrix: Data = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def cmake(tree: Tree) -> Recipe:
    option = r"(?im)^\s*(?:cmake_dependent_)?option\s*\(\s*((?:[\w-]+_)?(?:BUILD_?|ENABLE_|WITH_)?TEST(?:S|ING)?)\s"
    # Not those that turn tests off, or that add a kind of test with needs of its own.
    unwanted = r"(?i)(^|_)(NO|DISABLE|SKIP|WITHOUT|FUZZ\w*|PERF\w*|BENCH\w*|CUDA|HIP|GPU|MPI|INSTALL|SYSTEM)_"
    names = [name for name in re.findall(option, tree.text("CMakeLists.txt")) if not re.search(unwanted, name)]
    flags = "".join(f" -D{name}=ON" for name in dict.fromkeys(names))
    folder = f'"{OUT}/$MATRIX_TYPE"'
    build = [
        _MAKE_OUT,
        f'cmake -S . -B {folder} "${{BUILD_FLAGS[@]}}"{flags}',
        f"cmake --build {folder} --parallel {_CORES}",
    ]
    test = f"ctest --test-dir {folder} --output-on-failure --no-tests=error --output-junit junit.xml"
    steps = [Step("build", build), Step("test", [test], "Needs CMake 3.21.", {"junit": f"{OUT}/*/junit.xml"})]
    return Recipe(
        "CMake", steps, {"type": {name: f"-DCMAKE_BUILD_TYPE={name.title()}" for name in ("debug", "release")}}
    )


def autotools(tree: Tree) -> Recipe:
    if "configure" in tree.files:
        prepare = []
    elif script := tree.first("autogen.sh", "bootstrap", "bootstrap.sh"):
        prepare = [f"NOCONFIGURE=1 bash {script}"]
    else:
        prepare = ["autoreconf --force --install"]
    # Such a project builds a component only when asked to.
    own = ' ${IS_COMPONENT:+--with-components="$CI_COMPONENT"}' * ("--with-components" in tree.text("configure"))
    build = Step("build", [*prepare, f"./configure{own}", f"make -j{_CORES}"])
    if "Makefile.am" in tree.files:
        test = Step("test", ["make check VERBOSE=1"], "Automake prints a line for each test.", _AUTOMAKE)
        return Recipe("autotools", [build, test])
    test, notes = _make_test(tree, tree.text("Makefile.in") + "\n" + tree.text("Makefile.inc"))
    return Recipe("autotools", [build, test], notes=notes)


def make(tree: Tree) -> Recipe:
    names = [tree.first(*_MAKEFILES) or "", *sorted(name for name in tree.files if name.endswith(".mk"))]
    test, notes = _make_test(tree, "\n".join(map(tree.text, names)))
    return Recipe("Make", [Step("build", ["make"]), test], notes=notes)


def _make_test(tree: Tree, makefile: str) -> tuple[Step, tuple[str, ...]]:
    rules = re.findall(r"(?m)^([^\s:=#][^:=#\n]*)::?(?!=)(.*)(\n(?:#.*\n|\n)*\t)?", makefile.replace("\\\n", " "))
    # A target that only builds, as in `check: all`, tests nothing.
    real = {
        name
        for names, rest, recipe in rules
        if recipe or set(rest.split()) - {"all", "build"}
        for name in names.split()
    }
    target = next((name for name in ("fulltest", "check", "test", "tests") if name in real), None)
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


def python(tree: Tree) -> Recipe:
    project = _pyproject(tree)
    wanted = ("test", "tests", "testing", "dev")
    extra = next((name for name in wanted if name in project.get("project", {}).get("optional-dependencies", ())), "")
    group = next((name for name in wanted if name in project.get("dependency-groups", ())), "")
    forms = ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "requirements/{}.txt")
    lists = (tree.first("requirements.txt"), tree.first(*(f.format(name) for name in wanted for f in forms)))
    install = [
        *(["--editable", f".[{extra}]" if extra else "."] if _is_package(tree) else []),
        *(["--group", group] if group else []),
        *(word for name in lists if name for word in ("-r", name)),
    ]
    run = f"{OUT}/venv/bin/python -m"
    setup = [_MAKE_OUT, f"python3 -m venv --clear {OUT}/venv"]
    setup += [f"{run} pip install 'pip>=25.1'"] * bool(group) + [
        f"{run} pip install pytest {shlex.join(install)}".strip()
    ]
    found = any(re.search(r"(^|/)test_[^/]*\.py$|_test\.py$", name) for name in tree.files)
    named = sorted(name for name in tree.files if not found and re.search(r"(^|/)tests?\.py$", name))
    test = f"{run} pytest --junitxml={OUT}/junit.xml {shlex.join(named)}".strip()
    comment = "pytest runs unittest's tests too."
    return Recipe("Python", [Step("install", setup), Step("test", [test], comment, {"junit": f"{OUT}/junit.xml"})])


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


SYSTEMS: dict[str, Callable[[Tree], Recipe]] = {"cmake": cmake, "autotools": autotools, "python": python, "make": make}
UNKNOWN = Recipe(
    "no known build system",
    [_missing("build and test")],
    notes=("The job fails until you name the commands that build and test the project.",),
)


def detect(tree: Tree) -> list[str]:
    """The build systems that the folder has, the likeliest first."""
    driven = re.search(r"scikit.build|skbuild", tree.text("pyproject.toml") + tree.text("setup.py"))
    tested = any(re.search(r"(^|/)(test_[^/]*|[^/]*_test|tests?)\.py$", name) for name in tree.files)
    signs = [
        ("python", driven),  # pip runs CMake
        ("cmake", "CMakeLists.txt" in tree.files),
        ("autotools", tree.first("configure.ac", "configure.in", "configure")),
        ("python", _is_package(tree) and tested),
        ("make", tree.first(*_MAKEFILES)),
        ("python", _is_package(tree) or tested),
    ]
    return list(dict.fromkeys(name for name, sign in signs if sign))
