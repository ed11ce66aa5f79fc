"""What a built program, library or object may do when it runs, going by its symbols and strings."""

from __future__ import annotations

import os
import re
import struct
from enum import Enum, auto
from typing import NamedTuple


class Does(Enum):
    START = auto()  # starts other programs, or runs scripts
    LOAD = auto()  # loads libraries by name
    BROWSE = auto()  # reads files whose names it does not hold


CALLS = {
    Does.START: re.compile(
        rb"\0(?:system|popen|f?exec[lv][pe]*|posix_spawnp?|wordexp|_gfortran_(?:execute_command_line|system)(?:_i\d|_sub)?"
        rb"|(?i:p?mpi_comm_spawn)\w*|uv_spawn|g_spawn_\w+|_ZN8QProcess\w+|_ZN5boost7process\w+"
        rb"|Py_Initialize\w*|luaL_newstate|Tcl_CreateInterp)[\0@]"
    ),
    Does.LOAD: re.compile(rb"\0(?:dlm?open|lt_dlopen\w*|g_module_open\w*|uv_dlopen|_ZN8QLibrary\w+)[\0@]"),
    Does.BROWSE: re.compile(
        rb"\0(?:(?:fd)?opendir|scandir|glob|n?ftw|fts_open|nvrtc\w+|hiprtc\w+|clBuildProgram|clCompileProgram"
        rb"|_ZN(?:St|5boost)\w*filesystem\w*directory_iterator\w*)(?:64)?[\0@]"
    ),
}
PROGRAM, SHARED = 2, 3  # values of e_type


class Binary(NamedTuple):
    is_program: bool
    is_shared: bool
    does: frozenset[Does]
    libraries: tuple[str, ...]  # that it is linked to, and its own soname


def inspect(path: str) -> Binary | None:
    """None for all but a 64-bit ELF file."""
    found = _sections(path, (".interp", ".dynstr", ".strtab", ".gnu.lto_.opts"))
    if not found:
        return None
    kind, sections = found
    symbols = sections.get(".dynstr") or sections.get(".strtab")
    does = {
        what for what, calls in CALLS.items() if not symbols or ".gnu.lto_.opts" in sections or calls.search(symbols)
    }
    is_program = kind == PROGRAM or (kind == SHARED and ".interp" in sections)
    libraries = [os.fsdecode(name) for name in sections.get(".dynstr", b"").split(b"\0") if b".so" in name]
    return Binary(is_program, kind == SHARED and not is_program, frozenset(does), tuple(libraries))


def strings(path: str) -> str:
    """The text among a binary's constants."""
    _, sections = _sections(path, (".rodata", ".data")) or (0, {})
    return os.fsdecode(b"\0".join(re.findall(rb"[ -~\x80-\xf4]{2,}", b"\0".join(sections.values()))))


def _sections(path: str, wanted: tuple[str, ...]) -> tuple[int, dict[str, bytes]] | None:
    """The file's type, and the sections of these names."""
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        header = file.read(64)
        if not header.startswith(b"\x7fELF\2\1") or len(header) < 64:
            return None
        kind, table, count, names_at = struct.unpack("<16xH22xQ12xHH", header)
        file.seek(table)
        rows = file.read(64 * count)
        if len(rows) < 64 * count or names_at >= count:
            return None
        entries = list(struct.iter_unpack("<I20xQQ24x", rows))  # name, offset, size

        def content(offset: int, size: int) -> bytes:
            file.seek(offset)
            return file.read(size)

        names = content(*entries[names_at][1:])
        named = ((os.fsdecode(names[name : names.find(b"\0", name)]), offset, size) for name, offset, size in entries)
        return kind, {name: content(offset, size) for name, offset, size in named if name in wanted}
