"""Read pytest's options from its configuration files, and the entry points that the project declares."""

from __future__ import annotations

import ast
import configparser
import posixpath
import re
import shlex
from collections.abc import Sequence

from .tree import PYTEST_CONFIGS, Tree

Options = dict[str, list[str]]

_TOML_STRING = r'"{3}(?:\\.|[^\\])*?"{3}|\'{3}.*?\'{3}|"(?:\\.|[^"\\\n])*"|\'[^\'\n]*\''
_TOML_TOKEN = re.compile(rf"{_TOML_STRING}|#[^\n]*|[\[\]{{}}=,\n]|[^\s\[\]{{}}=,#\"']+", re.DOTALL)
_ENTRY = re.compile(r"""[\w.-]["']?\s*=\s*["']?([A-Za-z_][\w.]*)(:[\w.]+)?\s*(["']|$)""")
_GROUP = re.compile(r"""\s*\[.*\]\s*$|\s*[\w.]+\s*=\s*$|.*["']\s*:\s*[\[(]|.*=\s*[\[{]""")


class Unreadable(Exception):
    """A configuration file that we cannot be sure to read as pytest does."""


def options(name: str, content: bytes) -> Options | None:
    """pytest's options in a file, each as its words. None if pytest would pass the file by."""
    source = content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    try:
        found = _toml(name, source) if name.endswith(".toml") else _ini(name, source)
    except (ValueError, SyntaxError, IndexError, configparser.Error) as error:
        raise Unreadable from error
    return {} if found is None and "pytest" in name else found


def _ini(name: str, source: str) -> Options | None:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(source)
    section = "tool:pytest" if name.endswith(".cfg") else "pytest"
    if not parser.has_section(section):
        return None
    return {key: shlex.split(value) for key, value in parser[section].items() if key in _READ}


_READ = ("addopts", "testpaths", "python_files", "norecursedirs", "doctest_plus", "doctest_rst")


def _toml(name: str, source: str) -> Options | None:
    """Python 3.9 has no tomllib, and only strings and arrays of strings are needed."""
    prefixes = ("tool.pytest.ini_options.", "tool.pytest.") if name == "pyproject.toml" else ("pytest.",)
    found: Options | None = None
    table = ""
    for line in _toml_lines(source):
        if line[0] == "[":
            table = "".join(token.strip("[]\"'") for token in line) + "."
            if table in prefixes and found is None:
                found = {}
            continue
        equals = line.index("=")
        key, value = table + "".join(token.strip("\"'") for token in line[:equals]), line[equals + 1 :]
        if prefixes[0].startswith(key + "."):
            raise ValueError("an inline table")
        prefix = next((prefix for prefix in prefixes if key.startswith(prefix)), None)
        if prefix:
            found = found or {}
            strings = [_toml_string(token) for token in value if token[0] in "\"'"]
            if key[len(prefix) :] in _READ:
                found[key[len(prefix) :]] = strings if value[0] == "[" else shlex.split(strings[0])
    return found


def _toml_lines(source: str) -> list[list[str]]:
    lines: list[list[str]] = [[]]
    depth = 0
    for token in _TOML_TOKEN.findall(source):
        if token in ("[", "{"):
            depth += 1
        elif token in ("]", "}"):
            depth -= 1
        if token == "\n" and not depth:
            lines.append([])
        elif token[0] not in "#\n":
            lines[-1].append(token)
    return [line for line in lines if line]


def _toml_string(token: str) -> str:
    return token.strip("'") if token[0] == "'" else str(ast.literal_eval(token))


def _settings(tree: Tree, arguments: Sequence[str]) -> str:
    """The command line, and all of the project's configuration files."""
    texts = [tree[path][1]().decode("utf-8", "replace") for path in tree if posixpath.basename(path) in PYTEST_CONFIGS]
    return "\n".join([" ".join(arguments), *texts])


def plugins(tree: Tree, arguments: Sequence[str]) -> list[str]:
    """The modules that `-p` names."""
    return re.findall(r"""(?<![\w-])-p[\s"',=]*([\w.]+)""", _settings(tree, arguments))


def fixtures_for_all(tree: Tree, arguments: Sequence[str]) -> list[str]:
    """The words of the option `usefixtures`, up to the next key or section."""
    values = re.findall(
        r"usefixtures\s*[=:](.*?)(?=^\w+\s*[=:]|^\[|\Z)", _settings(tree, arguments), re.DOTALL | re.MULTILINE
    )
    return re.findall(r"\w+", " ".join(values))


def entry_points(tree: Tree) -> list[str]:
    """The modules that other libraries, pytest among them, may load by themselves. Commands are not among them."""
    found = []
    for path in tree:
        if posixpath.basename(path) not in ("pyproject.toml", "setup.cfg", "setup.py"):
            continue
        in_entries = in_scripts = False
        for line in tree[path][1]().decode("utf-8", "replace").splitlines():
            if re.search(r"entry.points|poetry\.plugins", line):
                in_entries = True
            elif line.startswith("[") and not path.endswith(".py"):
                in_entries = False
            if _GROUP.match(line):
                in_scripts = "scripts" in line
            if in_entries and not in_scripts:
                found += [match.group(1) for match in _ENTRY.finditer(line) if match.group(2) or _is_bare(path, line)]
    return found


def _is_bare(path: str, line: str) -> bool:
    """In setup.py an entry is one string; `name="package"` is not one."""
    return not path.endswith(".py") or bool(re.search(r"""["'][\w.-]+\s*=\s*[\w.]+["']""", line))
