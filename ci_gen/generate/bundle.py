"""The runtime as it arrives in a project: a core, and three programs, each a file that holds its modules as text."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from ci_gen import runtime
from ci_gen.generate import loader
from ci_gen.generate.names import heading
from ci_gen.runtime.core.manifest import HOME

CORE = "ci_core.py"
_TOP = Path(runtime.__file__).parent
_GATE = [f"select/{name}.py" for name in ("__init__", "balance", "expected", "gate", "gate_summary")]
_START = """
if __name__ == "__main__":
    import gc
    import os
    import sys

    gc.{collector}()
    sys.dont_write_bytecode = True
    sys.path.insert(0, os.path.dirname(os.path.realpath(__file__)))
    import ci_core

    del sys.path[0]
    ci_core.start("{main}", [ci_core.BUNDLE, BUNDLE])
"""


@cache
def runtime_files() -> dict[str, str]:
    terms = Path(loader.__file__).with_name("LICENSE.txt").read_text("utf-8").splitlines()
    core = _bundle([f"# {heading(CORE)}", *(f"# {line}".rstrip() for line in terms)], _sources("core"))
    programs = {
        "ci-select": (["__init__.py", *_sources("select")], "select.workflow"),
        "ci-gate": (_GATE, "select.gate"),
        "ci-job": (_sources("job"), "job.launch"),
    }
    files = {f"{HOME}/{CORE}": core + "\n" + Path(loader.__file__).read_text("utf-8")}
    for name, (sources, main) in programs.items():
        header = ["#!/usr/bin/env -S python3 -IS", f"# {heading(name)}", f"# {terms[2]}. {terms[0]}: see {CORE}."]
        collector = "enable" if name == "ci-job" else "disable"  # the others are short, with no cycles to free
        files[f"{HOME}/{name}"] = _bundle(header, sources) + _START.format(main=main, collector=collector)
    return files


def _sources(half: str) -> list[str]:
    found = (path for path in (_TOP / half).rglob("*") if path.suffix in (".py", ".sh", ".in"))
    return sorted(path.relative_to(_TOP).as_posix() for path in found)


def _bundle(header: list[str], names: Iterable[str]) -> str:
    text = "".join(f"{loader.HEADING}{name}\n{(_TOP / name).read_text('utf-8')}" for name in names)
    return "\n".join(header) + f"\nBUNDLE = __file__, r'''{text}''', {len(header) + 1}\n"
