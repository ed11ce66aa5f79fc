"""Read what CMake's Ninja generators write. Ninja itself is not run, since its tools may rewrite its logs."""

from __future__ import annotations

import glob
import os
import re
import struct
from collections.abc import Iterator

from .rules import OWN_STEP, Build, Kind, Rule, Unusable, read_depfile, read_text
from .tree import Tree

STATEMENT = re.compile(r"^(build|rule|include) (.*)((?:\n +.*)*)", re.M)
BINDING = re.compile(r"^ +([\w.-]+) = ?(.*)", re.M)
TOKEN = re.compile(r"(?:[^$ :]+|\$.)+|:")
ESCAPE = re.compile(r"\$([$ :])|\$\{cmake_ninja_workdir\}")
LOG_HEADER = b"# ninjadeps\n\4\0\0\0"


def read(tree: Tree) -> Build:
    """Ninja Multi-Config has a file for each configuration. Those that were never built are left out."""
    tops = sorted(glob.glob(f"{glob.escape(tree.build)}/build-*.ninja")) or [f"{tree.build}/build.ninja"]
    logged = _deps_log(tree)
    rules: list[Rule] = []
    for top in tops:
        found, configure_inputs = _configuration(tree, top, logged)
        if any(rule.kind is Kind.COMPILE and tree.time(tree.real(rule.outputs[0])) for rule in found):
            rules += found
    if not rules:
        raise Unusable("the build is not finished: nothing is compiled")
    defaults = tuple(rule.outputs[0] for rule in rules if rule.outputs[0].partition(":")[0] == "all")
    return Build(rules, defaults, tuple(configure_inputs), tops[0])


def _configuration(tree: Tree, top: str, logged: dict[str, tuple[str, ...]]) -> tuple[list[Rule], list[str]]:
    """Its rules, and the files that CMake read."""
    depfiles: dict[str, str] = {}  # by Ninja rule
    rules = []
    configure_inputs: list[str] = []
    for keyword, line, values in _statements(tree, top):
        if keyword == "rule":
            depfiles[line] = values.get("depfile", "")
            continue
        outputs, name, inputs, after = _parts(line)
        if name == "RERUN_CMAKE":
            configure_inputs += inputs
            continue
        kind = _kind(name, bool(depfiles.get(name)))
        depfile = values.get("depfile") or values.get("DEP_FILE")
        includes = logged.get(outputs[0])
        if includes is None and depfile:
            includes = read_depfile(tree.real(depfile.strip('"')), tree.build)
        command = _steps(values, "COMMAND", "LINK_FLAGS", "LINK_PATH", "LINK_LIBRARIES")
        hooks = _steps(values, "PRE_LINK", "POST_BUILD")
        rules.append(Rule(kind, outputs, inputs, after, includes, command, hooks))
    return rules, configure_inputs


def _steps(values: dict[str, str], *keys: str) -> str:
    steps = (step for key in keys for step in values.get(key, ":").split(" && "))
    return " && ".join(step for step in steps if step != ":" and not OWN_STEP.search(step))


def _kind(name: str, has_depfile: bool) -> Kind:
    if name == "CUSTOM_COMMAND":
        return Kind.CUSTOM
    if name == "phony" or name.startswith("CMAKE_SYMLINK"):
        return Kind.GROUP
    # What only gathers the work of the compilers counts as linking, as does collating Fortran and C++ modules.
    return Kind.COMPILE if has_depfile and "_LINKER_" not in name else Kind.LINK


def _statements(tree: Tree, path: str) -> Iterator[tuple[str, str, dict[str, str]]]:
    for keyword, line, bindings in STATEMENT.findall(read_text(path)):
        if keyword == "include":
            yield from _statements(tree, tree.real(_plain(line)))
        else:
            yield keyword, line, {key: _plain(value) for key, value in BINDING.findall(bindings)}


def _parts(line: str) -> tuple[tuple[str, ...], str, tuple[str, ...], tuple[str, ...]]:
    """Split `OUTPUTS | MORE: RULE INPUTS | MORE || AFTER`."""
    tokens = [_plain(token) for token in TOKEN.findall(line) if token != "|"]
    if ":" not in tokens[1:-1]:
        raise Unusable(f"a Ninja file is damaged at: build {line[:80]}")
    colon = tokens.index(":")
    bars = tokens.index("||") if "||" in tokens else len(tokens)
    return tuple(tokens[:colon]), tokens[colon + 1], tuple(tokens[colon + 2 : bars]), tuple(tokens[bars + 1 :])


def _plain(text: str) -> str:
    return ESCAPE.sub(r"\1", text) if "$" in text else text


def _deps_log(tree: Tree) -> dict[str, tuple[str, ...]]:
    """What each output read when it was last built. The format is that of Ninja's deps_log.cc."""
    path = f"{tree.build}/.ninja_deps"
    if not os.path.isfile(path):
        return {}
    with open(path, "rb") as file:
        log = file.read()
    if not log.startswith(LOG_HEADER):
        raise Unusable(f"{tree.show(path)} is not in the format of Ninja 1.9 and later")
    names: list[str] = []
    latest: dict[int, tuple[int, int, int]] = {}  # by output: its time, and where its inputs start and end
    end = len(LOG_HEADER)
    try:
        while end < len(log):
            (head,) = struct.unpack_from("<I", log, end)
            start, end = end + 4, end + 4 + (head & 0x7FFFFFFF)
            if head >> 31:
                output, time = struct.unpack_from("<iq", log, start)
                latest[output] = (time, start + 12, end)
            else:
                names.append(os.fsdecode(log[start : end - 4].rstrip(b"\0")))
        return {
            names[output]: tuple(names[n] for n in struct.unpack_from(f"<{(end - start) // 4}i", log, start))
            for output, (time, start, end) in latest.items()
            if time >= (tree.time(tree.real(names[output])) or 0)
        }
    except (struct.error, IndexError):
        raise Unusable(f"{tree.show(path)} is damaged") from None
