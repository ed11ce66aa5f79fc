"""How far a test's command can be followed."""

from __future__ import annotations

import os
import re
from collections.abc import Container
from typing import NamedTuple

from .ctest import Test
from .names import SCRIPT, Names, is_script

LAUNCHER = re.compile(
    r"(mpiexec|mpirun|qemu-|valgrind|rocprof|wine).*|[aljs]s?run|orterun|prterun|oshrun|flux|env|nice|time|timeout|stdbuf"
    r"|numactl|taskset|setarch|compute-sanitizer|cuda-memcheck|nsys|ncu|sde|sde64|xvfb-run"
)
INTERPRETER = re.compile(r"(ba|da|z|k)?sh|python[\d.]*|perl|ruby|lua|tclsh|node|cmake|ctest")
FILE_TOOL = re.compile(r"rm|mkdir|cp|mv|ln|touch|cat|cmp|diff|grep|test|true|echo|sleep")
# Signs that a script builds something, or takes code from places that it does not name.
UNFOLLOWABLE = re.compile(
    r"--build(-and-test)?|g?make|ninja|ctest|pip3?|CC|CXX|FC|MAKE|CMAKE_\w+_COMPILER"
    r"|(.*-)?(cc|c\+\+|gcc|g\+\+|clang(\+\+)?|gfortran|nvcc|hipcc|mpicc|mpicxx)(-\d+)?"
    r"|(sys\.path|importlib|runpy|pytest|unittest).*|PYTHONPATH|PERL5LIB|CMAKE_MODULE_PATH"
)


class Command(NamedTuple):
    unknown: str = ""  # why it cannot be followed
    scripted: bool = False
    also: frozenset[str] = frozenset()  # what it may use without naming it


def follow(test: Test, words: set[str], names: Names, programs: Container[str], tied: bool) -> Command:
    """`words` are those of the command, and `programs` what this build links. A `tied` test runs with others."""
    if not test.command:
        return Command("its program is not built yet")
    argv = list(test.command)
    if os.path.basename(argv[0]) == "cmake" and argv[1:2] == ["-E"]:
        argv[:3] = ["env" if argv[2:3] in (["env"], ["chdir"], ["time"]) else "cp"]
    if _runs_directly(argv, test.folder, names, programs):
        return Command()
    if FILE_TOOL.fullmatch(os.path.basename(argv[0])) and tied and not names.exact(argv[0], test.folder):
        return Command()

    named = {names.exact(word, test.folder) for word in words}
    scripts = sorted(filter(is_script, named))
    given = [path for path in named if path in programs]
    if not scripts:
        return Command(f"it runs {os.path.basename(test.command[0])}, which cannot be followed")
    if not given:
        return Command(f"it runs the script {names.tree.show(scripts[0])}")
    # A script that is given a program is taken for its runner, and may use anything that is built beside it.
    also = {os.path.dirname(path) + "/" for path in given}
    for word in sorted(filter(_unfollowable, words | names.words("\n".join(test.settings)))):
        return Command(f"it runs a script with {word}")
    for script in scripts:  # grows
        folder = os.path.dirname(script)
        for word in sorted(names.words_in(script)):
            if _unfollowable(word):
                return Command(f"its script {names.tree.show(script)} uses {word}")
            beside = [path for each in (word, word.lstrip("/")) if is_script(path := names.exact(each, folder))]
            module = word.lstrip(".").partition(".")[0]
            is_package = module and names.exact(f"{module}/__init__.py", folder)
            if is_package or (SCRIPT.search(word) and " " not in word and not beside):
                return Command(f"its script {names.tree.show(script)} uses {word}")
            scripts += sorted({*beside} - {*scripts})
    return Command(scripted=True, also=frozenset({*also, *scripts}))


def _runs_directly(argv: list[str], folder: str, names: Names, programs: Container[str]) -> bool:
    """Whether the command is one of the programs, perhaps behind an emulator or a launcher such as mpiexec."""
    for word in argv:
        path = names.exact(word, folder)
        if path in programs:
            return True
        is_launched = LAUNCHER.fullmatch(os.path.basename(argv[0]))
        if not is_launched or INTERPRETER.fullmatch(os.path.basename(word)) or is_script(path):
            break
    return False


def _unfollowable(word: str) -> bool:
    return bool(UNFOLLOWABLE.fullmatch(os.path.basename(word)))
