"""What a project's CMake files say: whether it has tests, and the options that turn them and its GPU code on."""

import re

from ci_gen.adopt.init.survey import Tree, is_ours

_DECLARES_TESTS = re.compile(
    r"(?im)^\s*(\w*(add_\w*test|discover_tests)\w*\s*\(|enable_testing|include\s*\(\s*CTest\b)"
)
_OPTION = re.compile(r'(?im)^\s*(\w*option)\s*\(\s*"?([\w-]+)')
_FOR_TESTS = re.compile(r"(?i)([\w-]+_)?(BUILD_?|ENABLE_|WITH_)?(UNIT_?)?TEST(S|ING)?")
# Those that turn tests off, or that add a kind of test with needs of its own.
_UNWANTED = re.compile(r"(?i)(^|_)(NO|DISABLE|SKIP|WITHOUT|FUZZ\w*|PERF\w*|BENCH\w*|CUDA|HIP|GPU|MPI|INSTALL|SYSTEM)_")


def has_tests(tree: Tree) -> bool:
    names = (name for name in tree.files if name.endswith(("CMakeLists.txt", ".cmake")) and is_ours(name))
    return any(_DECLARES_TESTS.search(tree.text(name)) for name in names)


def test_options(tree: Tree) -> list[str]:
    return [name for name in _options(tree) if _FOR_TESTS.fullmatch(name) and not _UNWANTED.search(name)]


def switch(tree: Tree, word: str) -> str | None:
    """The option that turns a feature on, such as ENABLE_CUDA or GGML_CUDA. Longer ones are for its details."""
    form = re.compile(rf"(?i)((\w+_)?(ENABLE|USE|WITH|BUILD)|(?!NO_|DISABLE_|WITHOUT_)[a-z0-9]+)_{word}")
    return _shortest(tree, form)


def general_switch(tree: Tree) -> str | None:
    """The option that turns on the code for any vendor's GPUs, such as ENABLE_GPU."""
    return _shortest(tree, re.compile(r"(?i)(\w+_)?((ENABLE|USE|WITH)|BUILD(_[a-z]+)?)_GPU"))


def is_on_by_default(tree: Tree, option: str) -> bool:
    return bool(re.search(rf'(?i)option\s*\(\s*{option}\s+"[^"]*"\s+(ON|TRUE)\b', tree.text("CMakeLists.txt")))


def _shortest(tree: Tree, form: re.Pattern[str]) -> str | None:
    # A library in a folder of its own may declare it for the whole project.
    inner = sorted(
        name for name in tree.files if re.fullmatch(r"[^/]+/(CMakeLists\.txt|[^/]+\.cmake)", name) and is_ours(name)
    )
    declared = [name for file in inner for command, name in _OPTION.findall(tree.text(file)) if command == "option"]
    fitting = list(filter(form.fullmatch, _options(tree))) or list(filter(form.fullmatch, declared))
    return min(fitting, key=len, default=None)


def _options(tree: Tree) -> list[str]:
    modules = sorted(name for name in tree.files if re.fullmatch(r"(?i)cmake/[^/]*option[^/]*\.cmake", name))
    text = "\n".join(map(tree.text, ["CMakeLists.txt", *modules]))
    project = re.search(r"(?im)^\s*project\s*\(\s*(\w+)", text)
    names = []
    for command, name in _OPTION.findall(text):
        # A project's own macro may put the project's name in front.
        prefixed = project and command.lower() != "option" and re.search(rf"\b{project[1]}_{name}\b", text)
        names.append(prefixed[0] if prefixed else name)
    return list(dict.fromkeys(names))
