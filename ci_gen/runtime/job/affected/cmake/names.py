"""The files and folders that a command, a script or a program's strings may mean. A folder ends in a slash."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from .tree import Tree, parents

WORD = r"[\w./+~-]"
OPTION = re.compile(r"^-[A-Za-z]+(?=[/.])")  # as in -I/path
SEPARATOR = re.compile(r"""[\0\n=;:,"']""")
INCLUDE = re.compile(r"""^[ \t]*[#.]?[ \t]*(?:include|import|embed|incbin)[ \t]*[<"']([^>"'\n]+)""", re.M | re.I)
COMMENT = re.compile(r"^[ \t]*#(?!!).*", re.M)
HEADER = re.compile(r"\.(h|hh|hpp|hxx|cuh|inc|inl|ipp|tpp|tcc)$")
SOURCE = re.compile(r"\.(c|cc|cpp|cxx|cu|hip|cl)$")
FORTRAN = re.compile(r"\.(f|f\d\d|for|ftn|fpp|cuf)$", re.I)
SCRIPT = re.compile(r"\w\.(sh|bash|py|pl|pm|rb|lua|tcl|cmake)$")
FILE_NAME = re.compile(r"\w\.[A-Za-z]\w*$")
BINARY = re.compile(r"[\0-\x08\x0e-\x19]")
MODULES = (".py", ".cmake", ".pm", ".rb", ".lua")  # what a script leaves off the name of one that it imports
MAX_DATA = 1 << 20  # a larger data file is not taken for a list of other files


class Names:
    def __init__(self, tree: Tree, spellings: Iterable[str]) -> None:
        self.tree = tree
        tops = "|".join(re.escape(top) for top in sorted(tree.spellings, key=len, reverse=True))
        self.absolute = re.compile(f"(?:{tops}){WORD}*")  # found even with spaces in it, or with no break before it
        self.files: dict[str, set[str]] = defaultdict(set)  # by last name, as are the folders
        self.folders: dict[str, set[str]] = defaultdict(set)
        self.entries = cache(_entries)
        for spelling in spellings:
            self.files[os.path.basename(spelling)].add(tree.real(spelling))
        for folder in {folder for paths in self.files.values() for path in paths for folder in parents(path)}:
            if tree.is_ours(folder):
                self.folders[os.path.basename(folder)].add(folder)

    def words(self, text: str) -> set[str]:
        text = text.replace("\\ ", " ")
        spaced = {piece for piece in SEPARATOR.split(text) if " " in piece and len(piece) < 1000}
        found = spaced.union(self.absolute.findall(text), re.findall(f"{WORD}+", self.absolute.sub(" ", text)))
        return {OPTION.sub("", word) if word[0] == "-" else word for word in found}

    def words_in(self, path: str) -> set[str]:
        """Of a source file, only what it includes. Of a binary file, none."""
        script = is_script(path)
        if not os.path.isfile(path) or (not script and os.path.getsize(path) > MAX_DATA):
            return set()
        with open(path, "rb") as file:
            text = os.fsdecode(file.read())
        if HEADER.search(path) or SOURCE.search(path) or FORTRAN.search(path):
            return set(INCLUDE.findall(text))
        if script:
            words = self.words(COMMENT.sub("", text)) - {".", "./"}
            modules = {word.lstrip(".").partition(".")[0] + suffix for word in words for suffix in MODULES}
            return words | (modules & self.entries(os.path.dirname(path)))
        return set() if BINARY.search(text) else {word for word in self.words(text) if word.strip("./")}

    def exact(self, word: str, folder: str) -> str:
        """What the word names from that folder, if it is there and is the project's."""
        first = word.partition("/")[0]
        if not word or (first and first not in self.entries(folder)):
            return ""
        path = self.tree.real(os.path.join(folder, word))
        if not self.tree.is_ours(path) or not os.path.exists(path):
            return ""
        return path + "/" if os.path.isdir(path) else path

    def guess(self, word: str) -> set[str]:
        """What the word may name, from a folder that is not known. It may be cut short, as by `data/case%d`."""
        head, slash, last = word.rpartition("/")
        if last in self.files or not slash:
            return self.files.get(last, set())
        if word.startswith("/") and (folder := self.exact(head, "")) and self.tree.is_source(folder):
            return {folder}
        for folder in () if FILE_NAME.search(last) else (word.rstrip("/"), head):
            tail = "/" + folder.lstrip("./")
            if like := {path + "/" for path in self.folders.get(os.path.basename(tail), ()) if path.endswith(tail)}:
                return like
        return set()

    def same_stem(self, path: str) -> set[str]:
        folder, stem = os.path.split(os.path.splitext(path)[0])
        return {f"{folder}/{name}" for name in self.entries(folder) if name.startswith(stem + ".")}

    def meant(self, words: Iterable[str], folder: str = "") -> set[str]:
        found: set[str] = set()
        for word in words:
            if path := self.exact(word, folder):
                found.add(path)
            else:
                found |= self.guess(word)
        return found


def is_script(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return bool(SCRIPT.search(path)) or file.read(2) == b"#!"


def _entries(folder: str) -> set[str]:
    return {".", "..", *os.listdir(folder)} if os.path.isdir(folder) else set()
