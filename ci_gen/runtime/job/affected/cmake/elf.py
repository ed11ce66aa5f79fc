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
        rb"system|popen|f?exec[lv][pe]*|posix_spawnp?|wordexp|_gfortran_(execute_command_line|system)(_i\d|_sub)?"
        rb"|(?i:p?mpi_comm_spawn)\w*|uv_spawn|g_spawn_\w+|_ZN8QProcess\w+|_ZN5boost7process\w+"
        rb"|Py_Initialize\w*|luaL_newstate|Tcl_CreateInterp"
    ),
    Does.LOAD: re.compile(rb"dlm?open|lt_dlopen\w*|g_module_open\w*|uv_dlopen|_ZN8QLibrary\w+"),
    Does.BROWSE: re.compile(
        rb"(fd)?opendir|(scandir|glob|n?ftw|fts)(64)?(_open)?|nvrtc\w+|hiprtc\w+|cl(Build|Compile)Program"
        rb"|_ZN(St|5boost)\w*filesystem\w*directory_iterator\w*"
    ),
}
OBJECT, PROGRAM, SHARED = 1, 2, 3  # values of e_type


class Binary(NamedTuple):
    is_program: bool
    is_shared: bool
    does: frozenset[Does]
    libraries: tuple[str, ...]  # that it is linked to, and its own soname


def inspect(path: str) -> Binary | None:
    """None for all but a 64-bit ELF file."""
    found = _sections(path, (".interp", ".dynsym", ".dynstr"))
    if not found:
        return None
    kind, sections = found
    calls = _undefined(sections.get(".dynsym"), sections.get(".dynstr", b""))
    if kind == OBJECT:
        _, more = _sections(path, (".symtab", ".strtab", ".gnu.lto_.opts")) or found
        calls = None if ".gnu.lto_.opts" in more else _undefined(more.get(".symtab"), more.get(".strtab", b""))
    does = frozenset(what for what, pattern in CALLS.items() if calls is None or any(map(pattern.fullmatch, calls)))
    is_program = kind == PROGRAM or (kind == SHARED and ".interp" in sections)
    names = os.fsdecode(sections.get(".dynstr", b"")).split("\0")
    libraries = tuple(name for name in names if ".so" in name and "/" not in name)
    return Binary(is_program, kind == SHARED and not is_program, does, libraries)


def _undefined(table: bytes | None, names: bytes) -> list[bytes] | None:
    """The symbols that a file takes from elsewhere, or None if it does not say."""
    if not table or len(table) % 24:
        return None
    return [_name(names, start) for start, section in struct.iter_unpack("<I2xH16x", table) if section == 0]


def _name(names: bytes, start: int) -> bytes:
    return names[start : names.find(b"\0", start)]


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
        named = ((os.fsdecode(_name(names, name)), offset, size) for name, offset, size in entries)
        return kind, {name: content(offset, size) for name, offset, size in named if name in wanted}
