"""What a build made, from what, and whether that still holds. Every path is a real path."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache

from . import elf
from .names import HEADER
from .rules import Build, Kind, Rule, Unusable
from .tree import Tree

ASSEMBLY = (".s", ".S", ".asm")  # assemblers do not say all that they read
OBJECT = (".o", ".obj")
GOOGLETEST = ("gtest-all.", "gtest-death-test.")  # whose death tests start only the program itself


class Built:
    def __init__(self, tree: Tree, build: Build) -> None:
        self.tree = tree
        self.needs: dict[str, set[str]] = defaultdict(set)  # by output or target, all that is built before it
        self.reads: dict[str, set[str]] = defaultdict(set)  # by output, the project's files that go into it
        self.makers: dict[str, Rule] = {}  # by output; no groups
        self.configure_inputs = set(map(tree.real, build.configure_inputs))
        self._generated = build.generated
        self._inspect = cache(elf.inspect)
        for rule in build.rules:
            self._add(rule)

        # A rule that never ran, such as a `format` target's, says nothing about its inputs.
        present = set(filter(os.path.exists, self.makers))
        wanted = closure([*map(tree.real, build.defaults), *present], self.needs)
        firsts = [(tree.real(rule.outputs[0]), rule) for rule in build.rules]
        self.ran = [(path, rule) for path, rule in firsts if path in (wanted if rule.kind is Kind.CUSTOM else present)]
        self.binaries = {
            path: binary
            for path, rule in self.ran
            if rule.kind is Kind.LINK and (binary := self._inspect(path)) and (binary.is_program or binary.is_shared)
        }
        self.programs = {path for path, binary in self.binaries.items() if binary.is_program}

    def _add(self, rule: Rule) -> None:
        real = self.tree.real
        read = set(filter(self.tree.is_ours, map(real, (*rule.inputs, *(rule.includes or ())))))
        first, *others = map(real, rule.outputs)
        self.needs[first] |= read.union(map(real, (*rule.inputs, *rule.after)))
        for other in others:
            self.needs[other].add(first)
        if rule.kind is not Kind.GROUP:
            self.reads[first] |= read
            self.makers.update(dict.fromkeys((first, *others), rule))

    def does(self, binary: str, what: elf.Does) -> bool:
        """Whether the project's own code in the binary does so, and not only CUDA's runtime, say."""
        if what not in self.binaries[binary].does:
            return False
        parts = list(self.reads[binary])
        parts += [member for archive in parts if archive.endswith(".a") for member in self.reads[archive]]
        objects = [
            part for part in parts if part.endswith(OBJECT) and not os.path.basename(part).startswith(GOOGLETEST)
        ]
        return any(not found or what in found.does for found in map(self._inspect, objects))

    def loose(self) -> dict[str, str]:
        """What is made and goes into nothing else, and so is there for run time."""
        consumed = set[str]().union(*self.reads.values())
        linked = set[str]().union(*(self.reads[path] for path, rule in self.makers.items() if rule.kind is Kind.LINK))
        found = dict.fromkeys(self.binaries.keys() - self.programs - linked, "which any test may load")
        for path, rule in self.ran:
            outputs = set(map(self.tree.real, rule.outputs))
            if rule.kind is Kind.COMPILE and not path.endswith((*OBJECT, ".gch", ".pch")):  # PTX, say
                unused = {path} - consumed
            elif rule.kind is Kind.CUSTOM and outputs & consumed:
                unused = {output for output in outputs - consumed if not HEADER.search(output)}
            elif rule.kind is Kind.CUSTOM:
                unused = outputs
            else:
                continue
            found.update(dict.fromkeys(unused, "which any test may read"))
        return found

    def stale(self, wanted: Iterable[str]) -> set[str]:
        """The sources that changed after these outputs were built. Raises if they were not built."""
        tree = self.tree
        for path in sorted(self._newer(self.configure_inputs, tree.time(self._generated) or 0)):
            raise Unusable(f"{tree.show(path)} changed after CMake last ran")
        found = set()
        for path in sorted(closure(wanted, self.needs) & self.makers.keys()):
            rule, time = self.makers[path], tree.time(path)
            if path != tree.real(rule.outputs[0]):
                continue
            if time is None and rule.kind is not Kind.CUSTOM:
                raise Unusable(f"the build is not finished: {tree.show(path)} is missing")
            if rule.kind is Kind.COMPILE and not rule.includes and not is_assembly(rule):
                raise Unusable(f"the build has no record of what {tree.show(path)} includes")
            if time is not None:
                found |= self._newer(self.reads[path], time)
        return found

    def _newer(self, paths: set[str], than: int) -> set[str]:
        """A file that is gone counts as newer."""
        newer = (path for path in paths if (time := self.tree.time(path)) is None or time > than)
        return {path for path in newer if self.tree.is_source(path) and path not in self.makers}


def is_assembly(rule: Rule) -> bool:
    return any(path.endswith(ASSEMBLY) for path in rule.inputs)


def closure(starts: Iterable[str], edges: Mapping[str, set[str]]) -> set[str]:
    found = set(starts)
    todo = list(found)
    while todo:
        new = edges.get(todo.pop(), set()) - found
        found |= new
        todo += new
    return found
