"""Time the search for affected Python tests against parsing the same files. Exits 1 if a goal is missed.

python -m benchmarks.affected_python [FILES ...]

The project is generated: packages that re-export their modules' names, with one file in five a test. Every file is
reached from a test, so none is spared. Times are CPU seconds.
"""

import argparse
import ast
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from ci_gen.runtime.job.affected import python

FIRST_GOAL = 1.5  # times the cost of parsing
REPEAT_GOAL = FIRST_GOAL / 10
MODULES = 7  # in a package, beside its __init__.py and its two tests

FUNCTION = '''

@functools.lru_cache(maxsize=None)
def {name}(values: tuple, scale: float = 1.0, *, limit: int = LIMIT) -> list:
    """Scale the values in blocks, and hand each block on.

    Args:
        values: the input, of any length.
        scale: what each value is multiplied by.
    """
    if not values or limit <= 0:
        raise ValueError(f"nothing to do for {{len(values)}} values")
    results = []
    for start in range(0, len(values), limit):
        block = [value * scale + math.sqrt(abs(value)) for value in values[start : start + limit]]
        total = sum(block) / max(len(block), 1)  # the last block may be short
        if total > limit and start % 2 == 0:
            block = {callee}(tuple(block), scale=scale / 2, limit=limit - 1)
        results.append({{"start": start, "total": total, "block": block}})
    return sorted(results, key=lambda result: result["total"])
'''
CLASS = """

class {name}:
    def __init__(self, size, scale=1.0):
        self.size, self.scale = size, scale
        self.history = []

    def forward(self, values):
        output = {callee}(tuple(values[: self.size]), self.scale)
        self.history.append(len(output))
        return output
"""
TEST = """

@pytest.mark.parametrize("size, scale", [(1, 0.5), (16, 1.0), (1024, 2.0)])
def test_{name}(size, scale, seed):
    values = tuple(float(number + seed) for number in range(size))
    results = {name}(values, scale)
    assert [result["start"] for result in results] == list(range(0, size, 64))
    assert all(result["total"] >= 0 for result in results)
"""


def generate(root: Path, files: int) -> None:
    chance = random.Random(0)
    sources = {"src/lib/__init__.py": "", "tests/conftest.py": "import pytest\n@pytest.fixture\ndef seed(): return 1\n"}
    for package in range(files // (MODULES + 3)):
        exports = []
        for module in range(MODULES):
            others = [(chance.randrange(package), chance.randrange(MODULES)) for _ in range(4 if package else 0)]
            callees = [f"op_{other}_{number}_0" for other, number in others]
            lines = ["import functools\nimport math\n"]
            lines += [
                f"from lib.part{other} import {callee}\n" for (other, _), callee in zip(others, callees, strict=True)
            ]
            names = [f"op_{package}_{module}_{number}" for number in range(5)]
            lines.append("\nLIMIT = 64\n")
            for name, callee in zip(names, [names[1], *(callees or ["list"] * 4)], strict=True):
                lines.append(FUNCTION.format(name=name, callee=callee))
            lines.append(CLASS.format(name=f"Layer{module}", callee=names[2]))
            sources[f"src/lib/part{package}/module{module}.py"] = "".join(lines)
            exports.append((module, names[0]))
        lines = [f"from .module{module} import Layer{module}, {name}\n" for module, name in exports]
        sources[f"src/lib/part{package}/__init__.py"] = "".join(lines)
        for half in (0, 1):
            names = [name for _, name in exports[half::2]]
            head = f"import pytest\n\nfrom lib.part{package} import {', '.join(names)}\n"
            sources[f"tests/part{package}/test_{package}_{half}.py"] = head + "".join(
                TEST.format(name=n) for n in names
            )
    for path, source in sources.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(source)
        os.utime(root / path, (0, 0))  # as in a checkout that was not made this second


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def measure(files: int, folder: Path) -> bool:
    root = folder / "project"
    generate(root, files)
    changed = "src/lib/part3/module0.py"
    before = (root / changed).read_bytes()
    paths = list(root.rglob("*.py"))

    def parse() -> None:
        for path in paths:
            ast.parse(path.read_bytes())

    def edit(limit: int) -> None:
        (root / changed).write_bytes(before.replace(b"LIMIT = 64", b"LIMIT = %d" % limit))
        os.utime(root / changed, (limit, limit))

    def preview() -> None:
        tests = python.test_files(str(root), "", ["tests"])
        found = python.reach(str(root), [changed], tests, lambda _: before, str(folder / "cache"))
        assert not found.everything and 0 < len(found.chains) < len(tests), found.everything

    edit(32)
    parsing, first, repeat = seconds(parse), seconds(preview), seconds(preview)
    edit(16)
    edited = seconds(preview)
    print(
        f"{len(paths)} files, {sum(path.stat().st_size for path in paths) / 1e6:.0f} MB: parsing {parsing:.2f} s;"
        f" first run {first / parsing:.2f}x, repeated {repeat / parsing:.3f}x, after an edit {edited / parsing:.2f}x"
    )
    return first <= FIRST_GOAL * parsing and repeat <= REPEAT_GOAL * parsing


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=int, default=[2000, 20000])
    met = []
    for files in parser.parse_args().files:
        with tempfile.TemporaryDirectory() as folder:
            met.append(measure(files, Path(folder)))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
