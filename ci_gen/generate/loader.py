"""Import the modules that this file and its neighbours hold as text. Only those in use are compiled."""

import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

PACKAGE = "ci_runtime"
HEADING = "\n#### "  # and the name of a source file


class Bundles:
    """A finder and loader for `sys.meta_path`. Each module keeps its bundle's name and line numbers."""

    def __init__(self) -> None:
        self.sources = {}  # type: dict[str, tuple[str, int, str]]

    def add(self, path: str, text: str, first_line: int) -> None:
        line = first_line
        for part in text.split(HEADING)[1:]:
            name, _, source = part.partition("\n")
            line += 1
            self.sources[name] = path, line, source
            line += source.count("\n") + 1

    def find_spec(self, module: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        top, _, rest = module.partition(".")
        stem = rest.replace(".", "/")
        is_package = not stem or stem + "/__init__.py" in self.sources
        if top != PACKAGE or not (is_package or stem + ".py" in self.sources):
            return None
        origin = os.path.join(stem, "__init__.py") if is_package else stem + ".py"
        spec = ModuleSpec(module, self, origin=origin, is_package=is_package)  # type: ignore[arg-type]
        spec.has_location = True
        return spec

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path, line, source = self.sources.get(str(module.__file__), ("", 0, ""))
        exec(compile("\n" * line + source, path, "exec", dont_inherit=True), module.__dict__)

    def get_data(self, name: str) -> bytes:
        return self.sources[name][2].encode()


def start(main_module: str, bundles: "list[tuple[str, str, int]]") -> None:
    """Run a module's `main` for the project two folders above the bundles."""
    if sys.version_info < (3, 9):  # noqa: UP036
        use_newer_python()
    finder = Bundles()
    for bundle in bundles:
        finder.add(*bundle)
    sys.meta_path.insert(0, finder)
    home = os.path.dirname(os.path.realpath(__file__))
    module = __import__(PACKAGE + "." + main_module, fromlist=["main"])
    sys.exit(module.main(os.path.dirname(os.path.dirname(home))))


def use_newer_python() -> None:
    """Some systems keep an old `python3` beside newer ones."""
    import shutil

    for minor in range(30, 8, -1):
        python = shutil.which("python3." + str(minor))
        if python:
            os.execv(python, [python, "-IS", *sys.argv])
    sys.exit("ci-gen needs Python 3.9 or later; install one, or name it as the host's `python`")
