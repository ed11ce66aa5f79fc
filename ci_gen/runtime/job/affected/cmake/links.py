"""What depends on what: the build's rules, then what programs and tests may use when they run.

A node is a real path, a folder with a final slash, a test's name after TEST, or one of the two constants below.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from . import commands, configure, ctest, elf
from .elf import Does
from .names import FILE_NAME, FORTRAN, HEADER, Names, is_script
from .rules import Build, Kind, Rule, Unusable
from .tree import Tree, modified, parents, within

TEST = "test "
ANY_HEADER = "any header"
ANY_DATA = "any data file"

CD = re.compile(r'(?:^|(?<=&& ))cd ("[^"]*"|\S+)', re.M)
LIBRARY = re.compile(r"\.(a|o|so[.\d]*)$")
ASSEMBLY = (".s", ".S", ".asm")  # assemblers do not say all that they read


class Links:
    def __init__(self, tree: Tree, build: Build, tests: list[ctest.Test]) -> None:
        self.tree = tree
        self.needs: dict[str, set[str]] = defaultdict(set)
        self.makers: dict[str, Rule] = {}  # by output; no groups
        self.read_by: dict[str, set[str]] = defaultdict(set)  # by output, the project's files that its rule reads
        self.placed: set[str] = set()  # the files that something is known to use
        self.compiled: set[str] = set()
        self.headers: set[str] = set()
        self.loose: dict[str, str] = {}  # what any test may use, and what it is
        self.opaque: dict[str, str] = {}  # what may use anything, and why
        self.stale: set[str] = set()  # the sources that changed after the tests were built
        self.prerequisites: dict[str, set[str]] = defaultdict(set)  # by test
        self.configure_inputs = {tree.real(path) for path in build.configure_inputs}
        self.time = cache(modified)
        self._scanned: set[str] = set()
        self._inspect = cache(elf.inspect)

        for rule in build.rules:
            self._add_rule(rule)
        self._built_from = {node: frozenset(needs) for node, needs in self.needs.items()}
        self.rules = self._in_use(build)
        for rule in self.rules:
            self._place(rule)
        self.names = Names(tree, self._known_files(tests))
        self.binaries = {
            path: binary
            for path, rule in self.makers.items()
            if rule.kind is Kind.LINK and (binary := self._inspect(path)) and (binary.is_program or binary.is_shared)
        }
        self.programs = {path for path, binary in self.binaries.items() if binary.is_program}
        self._custom = {tree.real(rule.outputs[0]) for rule in self.rules if rule.kind is Kind.CUSTOM}
        for rule in self.rules:
            self._add_commands(rule)
        for path in self.binaries:
            self._add_binary(path)
        self._find_loose()
        self._check_fresh(build, self._add_tests(tests))
        self._add_folders()
        listfiles = [path for path in self.configure_inputs if path.endswith(("/CMakeLists.txt", ".cmake"))]
        self.unrecorded = configure.unrecorded(sorted(filter(tree.is_source, listfiles)))

    # The build

    def _add_rule(self, rule: Rule) -> None:
        tree = self.tree
        read = set(filter(tree.is_ours, map(tree.real, (*rule.inputs, *(rule.includes or ())))))
        first, *others = map(tree.real, rule.outputs)
        self.needs[first] |= read | set(map(tree.real, (*rule.inputs, *rule.after)))
        for other in others:
            self.needs[other].add(first)
        if rule.kind is not Kind.GROUP:
            self.read_by[first] |= read
            self.makers.update(dict.fromkeys((first, *others), rule))

    def _in_use(self, build: Build) -> list[Rule]:
        """The rules that ran. One that did not, such as a `format` target, says nothing about its inputs."""
        real = self.tree.real
        built = {path for path in self.makers if os.path.exists(path)}
        wanted = built | closure([*map(real, build.defaults), *built], self._built_from)
        return [
            rule
            for rule in build.rules
            if rule.kind is not Kind.GROUP and real(rule.outputs[0]) in (wanted if rule.kind is Kind.CUSTOM else built)
        ]

    def _place(self, rule: Rule) -> None:
        output = self.tree.real(rule.outputs[0])
        read = self.read_by[output]
        self.placed |= read
        if rule.kind is Kind.COMPILE:
            self.compiled |= read
            self.headers |= read - set(map(self.tree.real, rule.inputs))
            if not rule.includes or _is_assembly(rule):
                self.needs[output].add(ANY_HEADER)

    def _known_files(self, tests: list[ctest.Test]) -> set[str]:
        tree = self.tree
        outputs = {path for rule in self.makers.values() for path in rule.outputs}
        arguments = {
            os.path.join(test.folder, piece)
            for test in tests
            for word in (*test.command, *test.settings)
            for piece in re.split("[=:;,]", word)
            if "\0" not in piece
        }
        files = {path for path in self.placed | outputs | arguments if os.path.isfile(os.path.join(tree.build, path))}
        return {path for path in files if tree.is_ours(tree.real(path)) and "/CMakeFiles/" not in f"/{path}"}

    def _add_commands(self, rule: Rule) -> None:
        """Commands often read more than the project declares."""
        output = self.tree.real(rule.outputs[0])
        if rule.kind is Kind.CUSTOM:
            self._uses(output, self._named_by(rule.command) | self.read_by[output])
        if rule.kind is Kind.COMPILE and any(map(FORTRAN.search, rule.inputs)):
            # CMake's own scanner overlooks some includes.
            self._uses(output, filter(self.tree.is_source, self.read_by[output]))
        if rule.kind is Kind.LINK:
            for library in self._libraries(rule) | set(filter(LIBRARY.search, self.read_by[output])):
                self.needs[output].add(library)
                if library not in self.makers:  # perhaps from these sources, by another build
                    self.needs[library].add(ANY_HEADER)
        if named := self._named_by(rule.hooks):
            hook = f"the build commands of {self.tree.show(output)}"
            self._uses(hook, named)
            self.loose[hook] = "which may write what any test reads"

    def _named_by(self, command: str) -> set[str]:
        """A folder of the build tree is left out: it is where the command writes."""
        if not command:
            return set()
        words = self.names.words(CD.sub("", command))
        folders = [folder.strip('"') for folder in CD.findall(command)] or [self.tree.build]
        named = {path for folder in folders for path in self.names.meant(words, folder)}
        return {path for path in named if not (path.endswith("/") and self.tree.is_built(path[:-1]))}

    def _libraries(self, rule: Rule) -> set[str]:
        """The project's libraries that a link command gives only as -lNAME."""
        words = re.findall(r"(?<!\S)-l(\S+)", rule.command)
        files = [f"lib{word}.{suffix}" for word in words for suffix in ("a", "so")]
        folders = [quoted or bare for quoted, bare in re.findall(r'(?<!\S)-L(?:"([^"]+)"|(\S+))', rule.command)]
        found = {self.names.exact(file, os.path.join(self.tree.build, folder)) for folder in folders for file in files}
        return found.union(*map(self.names.guess, files)) - {""}

    def _find_loose(self) -> None:
        """What is built and goes into nothing else is there to be used at run time."""
        consumed = {path for paths in self.read_by.values() for path in paths}
        linked = {
            path for output, rule in self.makers.items() if rule.kind is Kind.LINK for path in self.read_by[output]
        }
        for path, binary in self.binaries.items():
            linked |= self.names.meant(name for name in binary.libraries if "/" not in name) - {path}
        for path, binary in self.binaries.items():
            if binary.is_shared and path not in linked:
                self.loose[path] = "which any test may load"
        for rule in self.rules:
            outputs = [self.tree.real(path) for path in rule.outputs[: 1 if rule.kind is Kind.COMPILE else None]]
            unused = [path for path in outputs if path not in consumed]
            if len(unused) < len(outputs):
                unused = [path for path in unused if not HEADER.search(path)]
            is_kernel = rule.kind is Kind.COMPILE and not outputs[0].endswith((".o", ".obj", ".gch", ".pch"))
            if unused and (rule.kind is Kind.CUSTOM or is_kernel):
                self.loose[unused[0]] = "which any test may read"

    def _check_fresh(self, build: Build, programs: set[str]) -> None:
        tree, time = self.tree, self.time

        def newer(paths: Iterable[str], than: int) -> list[str]:
            sources = [path for path in paths if tree.is_source(path) and path not in self.makers]
            return [path for path in sources if "/CMakeFiles/" not in path and (time(path) or than + 1) > than]

        for path in sorted(newer(self.configure_inputs, time(build.generated) or 0)):
            raise Unusable(f"{tree.show(path)} changed after CMake last ran")
        for path in sorted(closure([*programs, *self.loose], self._built_from) & self.makers.keys()):
            rule, built = self.makers[path], time(path)
            if path != tree.real(rule.outputs[0]):
                continue
            if built is None and rule.kind is not Kind.CUSTOM:
                raise Unusable(f"the build is not finished: {tree.show(path)} is missing")
            if rule.kind is Kind.COMPILE and not rule.includes and not _is_assembly(rule):
                raise Unusable(f"the build has no record of what {tree.show(path)} includes")
            if built is not None:
                self.stale.update(newer(self.read_by[path], built))

    # Run time

    def _uses(self, node: str, paths: Iterable[str]) -> None:
        """The node may read these, and so whatever they name in turn."""
        todo = [(node, set(paths))]
        while todo:
            node, named = todo.pop()
            self.needs[node] |= named
            for path in named - self._scanned:
                self._scanned.add(path)
                if not path.startswith("/") or path.endswith("/"):
                    continue
                if self.tree.is_built(path) and path not in self.makers and "/CMakeFiles/" not in path:
                    # A copy, or an output that its command does not declare.
                    self.needs[path] |= self.names.guess(os.path.basename(path)) | self._custom
                if path not in self.binaries:
                    # Kept apart from the file, whose own contents do not change with what it names.
                    found = self.names.meant(self.names.words_in(path), os.path.dirname(path))
                    todo.append((_named_in(path), found))
            self.needs[node] |= {_named_in(path) for path in named if path.startswith("/") and not path.endswith("/")}

    def _add_binary(self, path: str) -> None:
        words = self.names.words(elf.strings(path))
        named = self.names.meant([*words, *(name for name in self.binaries[path].libraries if "/" not in name)])
        if any(word.startswith("../") for word in words):
            named.add(ANY_DATA)
        if self._does(path, Does.LOAD):
            named |= self.binaries.keys() - self.programs
        if self._does(path, Does.START):
            self.opaque[path] = f"{self.tree.show(path)} starts other programs"
        self._uses(path, self._for_program(named, [path]))

    def _does(self, path: str, what: Does) -> bool:
        """Whether the project's own code in a binary does so, and not only CUDA's runtime or GoogleTest."""
        if what not in self.binaries[path].does:
            return False
        inside: set[str] = set()
        todo = [path]
        while todo:
            for part in self.read_by[todo.pop()] - inside:
                inside.add(part)
                if part.endswith(".a"):
                    todo.append(part)
        objects = [part for part in inside if part.endswith((".o", ".obj"))]
        ours = [part for part in objects if not os.path.basename(part).startswith(("gtest-all.", "gtest-death-test."))]
        return any(not (found := self._inspect(part)) or what in found.does for part in ours)

    def _for_program(self, named: set[str], programs: Iterable[str]) -> set[str]:
        """A program that is given the whole project does not read the sources, unless it lists folders or compiles."""
        tops = {path for path in named if path.endswith("/") and within(self.tree.source, path[:-1])}
        if not tops:
            return named
        binaries = closure(programs, self._built_from) & self.binaries.keys()
        return named if any(self._does(path, Does.BROWSE) for path in binaries) else (named - tops) | {ANY_DATA}

    def _add_tests(self, tests: list[ctest.Test]) -> set[str]:
        """Returns all that the tests name."""
        for test in tests:
            if not test.command and not (test.disabled or test.requires or test.depends):
                raise Unusable(f"the build is not finished: the test {test.name} has no program")
        for name, other in (*ctest.prerequisites(tests), *self._sharing_files(tests)):
            self.prerequisites[name].add(other)
            self.needs[TEST + name].add(TEST + other)
        tied = set(self.prerequisites).union(*self.prerequisites.values())
        return {path for test in tests for path in self._add_test(test, test.name in tied)}

    def _sharing_files(self, tests: list[ctest.Test]) -> Iterator[tuple[str, str]]:
        """Each test with the last before it to name the same scratch file, which that one may have written."""
        writers: dict[str, str] = {}
        for test in tests:
            for word in filter(FILE_NAME.search, self.names.words("\n".join(test.command[1:]))):
                path = self.tree.real(os.path.join(test.folder, word))
                is_scratch = not os.path.exists(path) or self.tree.is_built(path)
                if is_scratch and path not in self.makers and not is_script(path):
                    if writers.setdefault(path, test.name) != test.name:
                        yield test.name, writers[path]
                    writers[path] = test.name

    def _add_test(self, test: ctest.Test, tied: bool) -> set[str]:
        tree, names, node = self.tree, self.names, TEST + test.name
        words = names.words("\n".join(test.command)) | set(test.command)
        command = commands.follow(test, names.meant(words, test.folder), names, self.programs, tied)
        if command.unknown:
            self.opaque[node] = command.unknown
        words = words | names.words("\n".join(test.settings))
        files = {path for word in words if (path := names.exact(word, test.folder)) and not path.endswith("/")}
        if not command.unknown:  # else nothing says that its scripts and data are its own
            self.placed |= files
        named = names.meant(words, test.folder) | command.also
        for path in files - self.makers.keys():  # case.in may stand for case.out as well
            folder, stem = os.path.split(os.path.splitext(path)[0])
            named |= names.with_stem(folder, stem)
        if tree.is_source(tree.real(test.folder)):
            named.add(tree.real(test.folder) + "/")
        self._uses(node, named if command.scripted else self._for_program(named, named & self.programs))
        return named

    def _add_folders(self) -> None:
        self.needs[ANY_HEADER] = set(self.headers)
        self.needs[ANY_DATA] = set(filter(self.tree.is_source, self.placed - self.compiled))
        folders = {path for paths in self.needs.values() for path in paths if path.endswith("/")}
        for path in self.placed | self.makers.keys():
            for folder in parents(path):
                if folder + "/" in folders:
                    self.needs[folder + "/"].add(path)


def _named_in(path: str) -> str:
    return f"named in {path}"


def _is_assembly(rule: Rule) -> bool:
    return any(path.endswith(ASSEMBLY) for path in rule.inputs)


def closure(starts: Iterable[str], edges: Mapping[str, Iterable[str]]) -> set[str]:
    found = set(starts)
    todo = list(found)
    while todo:
        new = set(edges.get(todo.pop(), ())) - found
        found |= new
        todo += new
    return found
