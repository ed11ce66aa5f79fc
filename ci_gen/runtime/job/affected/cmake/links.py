"""What depends on what: the build's rules, and all else that its commands, programs and tests may use.

A node is a real path, a folder with a final slash, a test's name after TEST, or a phrase.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from . import commands, configure, ctest, elf
from .built import Built, closure, is_assembly
from .elf import Does
from .names import FILE_NAME, FORTRAN, Names, is_script
from .rules import Kind, Rule, Unusable
from .tree import parents, within

TEST = "test "
ANY_HEADER = "any header"
ANY_DATA = "any data file"

CD = re.compile(r'(?:^|(?<=&& ))\s*cd ("[^"]*"|\S+)', re.M)
LIBRARY = re.compile(r"\.(a|o|so[.\d]*)$")


class Links:
    def __init__(self, built: Built, tests: list[ctest.Test]) -> None:
        self.built, self.tree = built, built.tree
        self.needs = defaultdict(set, {node: set(needs) for node, needs in built.needs.items()})
        self._inputs = frozenset[str]().union(*(built.reads[path] for path, _ in built.ran))
        self.placed = set(self._inputs)  # the files that something is known to use
        self.loose = built.loose()  # what any test may use, and how
        self.opaque: dict[str, str] = {}  # what may use anything, and why
        self.prerequisites: dict[str, set[str]] = defaultdict(set)  # by test
        self._names = Names(self.tree, self._known_files(tests))
        self._custom = {path for path, rule in built.ran if rule.kind is Kind.CUSTOM}
        self._scanned: set[str] = set()

        for path, rule in built.ran:
            self._add_rule(path, rule)
        for path in built.binaries:
            self._add_binary(path)
        self.stale = built.stale({*self._add_tests(tests), *self.loose})
        self._add_groups()
        listfiles = [path for path in built.configure_inputs if path.endswith(("/CMakeLists.txt", ".cmake"))]
        self.unrecorded = configure.unrecorded(sorted(filter(self.tree.is_source, listfiles)))

    def _known_files(self, tests: list[ctest.Test]) -> set[str]:
        """As they are spelled, since a library is also known by the names of its links."""
        tree = self.tree
        paths = self.placed.union(*(rule.outputs for _, rule in self.built.ran))
        for test in tests:
            pieces = re.split("[\n=:;,]", "\n".join((*test.command, *test.settings)))
            paths.update(os.path.join(test.folder, piece) for piece in pieces)
        files = (path for path in paths if os.path.isfile(os.path.join(tree.build, path)))
        return {path for path in files if tree.is_ours(tree.real(path)) and not tree.is_internal(tree.real(path))}

    def _uses(self, node: str, paths: Iterable[str]) -> None:
        """The node may read these, and so whatever they name in turn."""
        todo = [(node, set(paths))]
        for node, named in todo:  # grows
            files = {path for path in named if path.startswith("/") and not path.endswith("/")}
            # What a file names is a node of its own, since the file does not change with it.
            self.needs[node] |= named | {f"named in {path}" for path in files}
            for path in files - self._scanned - self.built.binaries.keys():
                self._scanned.add(path)
                todo.append((f"named in {path}", self._names.meant(self._names.words_in(path), os.path.dirname(path))))
                if self._has_no_rule(path):  # perhaps a copy
                    self.needs[path] |= self._names.guess(os.path.basename(path))

    def _has_no_rule(self, path: str) -> bool:
        return self.tree.is_built(path) and not path.endswith("/") and path not in self.built.makers

    # The build's commands often read more than the project declares.

    def _add_rule(self, output: str, rule: Rule) -> None:
        read = self.built.reads[output]
        if rule.kind is Kind.CUSTOM:
            self._uses(output, self._named_by(rule.command) | read)
        elif rule.kind is Kind.LINK:
            for library in self._libraries(rule).union(filter(LIBRARY.search, read)):
                self.needs[output].add(library)
                if library not in self.built.makers:  # perhaps from these sources, by another build
                    self.needs[library].add(ANY_HEADER)
        elif rule.kind is Kind.COMPILE and (not rule.includes or is_assembly(rule)):
            self.needs[output].add(ANY_HEADER)
        elif rule.kind is Kind.COMPILE and any(map(FORTRAN.search, rule.inputs)):
            self._uses(output, filter(self.tree.is_source, read))  # CMake's own scanner overlooks some includes
        if named := self._named_by(rule.hooks):
            hook = f"the build commands of {self.tree.show(output)}"
            self._uses(hook, named)
            self.loose[hook] = "which may write what any test reads"

    def _named_by(self, command: str) -> set[str]:
        words = self._names.words(CD.sub("", command))
        folders = [folder.strip('"') for folder in CD.findall(command)] or [self.tree.build]
        named = {path for folder in folders for path in self._names.meant(words, folder)}
        # A command that asks git for the version is given the whole project only to find the repository.
        said = set(map(os.path.basename, words.union(*map(self._names.words_in, filter(is_script, named)))))
        if said & {"git", "GIT_EXECUTABLE"} and said & {"describe", "rev-parse", "log"}:
            named -= self._tops(named)
        # A folder of the build tree is where the command writes.
        return {path for path in named if not (path.endswith("/") and self.tree.is_built(path[:-1]))}

    def _tops(self, named: set[str]) -> set[str]:
        return {path for path in named if path.endswith("/") and within(self.tree.source, path[:-1])}

    def _libraries(self, rule: Rule) -> set[str]:
        """The project's libraries that a link command gives only as -lNAME."""
        words = re.findall(r"(?<!\S)-l(\S+)", rule.command)
        files = [f"lib{word}.{suffix}" for word in words for suffix in ("a", "so")]
        folders = [quoted or bare for quoted, bare in re.findall(r'(?<!\S)-L(?:"([^"]+)"|(\S+))', rule.command)]
        return {path for folder in [".", *folders] for path in self._names.meant(files, self.tree.real(folder))}

    # Run time

    def _uses_when_run(self, node: str, named: set[str]) -> None:
        self._uses(node, named)
        # Perhaps an output that its command does not declare. A generated header, as __FILE__ names it, is none.
        if any(map(self._has_no_rule, named - self._inputs)):
            self.needs[node] |= self._custom

    def _add_binary(self, path: str) -> None:
        built = self.built
        words = self._names.words(elf.strings(path)).union(built.binaries[path].libraries)
        named = self._names.meant(words)
        if any(word.startswith("../") for word in words):
            named.add(ANY_DATA)
        if built.does(path, Does.LOAD):
            named |= built.binaries.keys() - built.programs
        if built.does(path, Does.START):
            self.opaque[path] = f"{self.tree.show(path)} starts other programs"
        self._uses_when_run(path, self._for_programs(named, [path]))

    def _for_programs(self, named: set[str], programs: Iterable[str]) -> set[str]:
        """A program that is given the whole project does not read the sources, unless it lists folders or compiles."""
        tops = self._tops(named)
        if not tops:
            return named
        binaries = closure(programs, self.built.needs) & self.built.binaries.keys()
        return named if any(self.built.does(path, Does.BROWSE) for path in binaries) else (named - tops) | {ANY_DATA}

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
            for word in filter(FILE_NAME.search, self._names.words("\n".join(test.command[1:]))):
                path = self.tree.real(os.path.join(test.folder, word))
                is_scratch = not os.path.exists(path) or self.tree.is_built(path)
                if is_scratch and path not in self.built.makers and not is_script(path):
                    if writers.setdefault(path, test.name) != test.name:
                        yield test.name, writers[path]
                    writers[path] = test.name

    def _add_test(self, test: ctest.Test, tied: bool) -> set[str]:
        names, programs, node = self._names, self.built.programs, TEST + test.name
        words = names.words("\n".join(test.command)).union(test.command)
        command = commands.follow(test, words, names, programs, tied)
        words |= names.words("\n".join(test.settings))
        files = {path for word in words if (path := names.exact(word, test.folder)) and not path.endswith("/")}
        if command.unknown:
            self.opaque[node] = command.unknown
        else:
            self.placed |= files
        named = names.meant(words, test.folder) | command.also
        for path in files - self.built.makers.keys():  # case.in may stand for case.out as well
            named |= names.same_stem(path)
        if self.tree.is_source(folder := self.tree.real(test.folder)):
            named.add(folder + "/")
        self._uses_when_run(node, named if command.scripted else self._for_programs(named, named & programs))
        return named

    def _add_groups(self) -> None:
        """The members of ANY_HEADER, ANY_DATA and each folder that is named."""
        compiled: set[str] = set()
        for path, rule in self.built.ran:
            if rule.kind is Kind.COMPILE:
                compiled |= self.built.reads[path]
                self.needs[ANY_HEADER] |= self.built.reads[path].difference(map(self.tree.real, rule.inputs))
        self.needs[ANY_DATA] = set(filter(self.tree.is_source, self.placed - compiled))
        folders = {path for paths in self.needs.values() for path in paths if path.endswith("/")}
        for path in self.placed | self.built.makers.keys():
            for folder in parents(path):
                if folder + "/" in folders:
                    self.needs[folder + "/"].add(path)
