"""Read what CMake's Makefile generator writes."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator

from .rules import OWN_STEP, Build, Kind, Rule, make_words, read_depfile, read_text
from .tree import Tree

RULE = re.compile(r"^([^#\s.$%][^\n:]*|\.[^A-Z][^\n:]*):((?: .*)?)((?:\n\t.*)*)", re.M)
QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')


def read(tree: Tree) -> Build:
    top = read_text(f"{tree.build}/CMakeFiles/Makefile.cmake")
    order, _ = _makefile(f"{tree.build}/CMakeFiles/Makefile2")
    rules = [Rule(Kind.GROUP, (name,), tuple(order[name])) for name in order if os.path.basename(name) == "all"]
    for info in _variable(top, "CMAKE_DEPEND_INFO_FILES"):
        target = os.path.dirname(info)
        rules.append(Rule(Kind.GROUP, (f"{target}/all",), (f"{target}/build", f"{target}/depend")))
        rules += _target(tree, target, tuple(order[f"{target}/all"]))
    return Build(rules, ("all",), tuple(_variable(top, "CMAKE_MAKEFILE_DEPENDS")), f"{tree.build}/Makefile")


def _target(tree: Tree, target: str, earlier: tuple[str, ...]) -> Iterator[Rule]:
    """The rules in one target's folder, which make reads only once the `earlier` targets are built."""
    info = read_text(tree.real(f"{target}/DependInfo.cmake"))
    inputs, recipes = _makefile(tree.real(f"{target}/build.make"))
    includes = _includes(tree, target, info)
    # A command with several outputs has its recipe under the first.
    pairs = [os.path.relpath(path, tree.build) for path in _variable(info, "CMAKE_MULTIPLE_OUTPUT_PAIRS")]
    firsts = {tree.real(other): tree.real(first) for other, first in zip(pairs[::2], pairs[1::2])}
    others = defaultdict(list)
    for other, first in zip(pairs[::2], pairs[1::2]):
        others[tree.real(first)].append(other)

    for name, needs in inputs.items():
        recipe = recipes.get(name, [])
        steps = "\n".join(step for step in recipe if not OWN_STEP.search(step))
        scripts = [need for need in needs if need in (f"{target}/link.txt", f"{target}/dlink.txt")]
        outputs, after = (name, *others[tree.real(name)]), (*earlier, f"{target}/depend")
        if needs == ["cmake_force"] and name.endswith((".i", ".s")):
            continue
        if scripts:
            yield Rule(Kind.LINK, outputs, tuple(needs), after, None, read_text(tree.real(scripts[0])), steps)
        elif f"{target}/flags.make" in needs:
            yield Rule(Kind.COMPILE, outputs, tuple(needs), after, includes.get(tree.real(name)))
        elif steps and tree.real(name) not in firsts:
            yield Rule(Kind.CUSTOM, outputs, tuple(needs), earlier, includes.get(tree.real(name)), steps)
        elif tree.real(name) not in firsts:
            yield Rule(Kind.GROUP, outputs, tuple(needs), earlier if name.startswith(target) else ())


def _includes(tree: Tree, target: str, info: str) -> dict[str, tuple[str, ...] | None]:
    folder = tree.real(f"{target}/../..")  # where the compiler ran
    listed = _variable(info, "CMAKE_DEPENDS_DEPENDENCY_FILES")  # source, output, format, depfile
    found = {
        tree.real(output): read_depfile(tree.real(depfile), folder)
        for output, depfile in zip(listed[1::4], listed[3::4])
    }
    # CMake scans Fortran itself.
    fortran = _variable(info, "CMAKE_DEPENDS_CHECK_Fortran")  # source, object
    if fortran and os.path.isfile(tree.real(f"{target}/depend.internal")):
        scanned = {tree.real(name): needs for name, needs in _makefile(tree.real(f"{target}/depend.make"))[0].items()}
        for source, output in zip(fortran[::2], fortran[1::2]):
            found[tree.real(output)] = (source, *scanned.get(tree.real(output), ()))
    return found


def _makefile(path: str) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """The prerequisites and the recipe of each target."""
    inputs: dict[str, list[str]] = defaultdict(list)
    recipes = {}
    for names, needs, recipe in RULE.findall(read_text(path).replace("\\\n", " ")):
        for name in make_words(names):
            inputs[name] += make_words(needs)
            if recipe:
                recipes[name] = recipe.replace("$$", "$").split("\n\t")[1:]
    return inputs, recipes


def _variable(text: str, name: str) -> list[str]:
    block = text.partition(f"set({name}\n")[2].partition("  )\n")[0]
    return [re.sub(r"\\(.)", r"\1", value) for value in QUOTED.findall(block)]
