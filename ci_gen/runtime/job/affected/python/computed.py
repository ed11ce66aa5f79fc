"""What can be told of the modules and programs that code names at run time."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence

from .syntax import Scan, dotted, leading_name, text

OWN_MODULE = "<module>"
IMPORTERS = frozenset({"import_module", "__import__", "importorskip"})
_DEPTH = 4
_SAME_TEST = re.compile(r"\[sys\.executable, '-m', 'pytest', ('-[^']*', )*(item|request\.node)\.nodeid\b")


class Values:
    """The strings that an expression can give, with `*` for each part that cannot be told."""

    def __init__(self, scans: Sequence[Scan], parameters: Sequence[str], given: Mapping[str, str] = {}) -> None:
        self.scans, self.parameters, self.given = scans, parameters, given

    def of(self, node: ast.AST | None, depth: int = 0) -> list[str]:
        literal = text(node)
        if literal is not None:
            return [literal]
        if depth > _DEPTH or node is None:
            return ["*"]
        if isinstance(node, ast.Name):
            return self._variable(node.id, depth)
        if isinstance(node, ast.FormattedValue):
            return self.of(node.value, depth)
        if isinstance(node, ast.JoinedStr):
            return self._joined(node.values, depth)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            return self._joined([node.left, node.right], depth)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod):
            return [re.sub(r"%(\(\w+\))?\w", "*", each) for each in self.of(node.left, depth)]
        if isinstance(node, ast.Call) and dotted(node.func) == "shutil.which":
            return self.of(argument(node, 0, "cmd"), depth)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            if node.func.attr == "format":
                return [re.sub(r"\{.*?\}", "*", each) for each in self.of(node.func.value, depth)]
            if node.func.attr == "get" and node.args:
                return self._entries(node.func.value, node.args[0], depth) + self._any(node.args[1:], depth)
        if isinstance(node, ast.IfExp):
            return self._any([node.body, node.orelse], depth)
        # A table stands for any of its entries. An empty one is filled elsewhere.
        if (
            isinstance(node, ast.Subscript)
            and isinstance(node.value, ast.Name)
            and not isinstance(node.slice, ast.Slice)
        ):
            return self._entries(node.value, node.slice, depth)
        if isinstance(node, ast.Dict):
            return self._any(node.values, depth) or ["*"]
        if isinstance(node, (ast.List, ast.Tuple, ast.Set)):
            return self._any(node.elts, depth) or ["*"]
        return ["*"]

    def _entries(self, table: ast.expr, key: ast.expr, depth: int) -> list[str]:
        wanted = self.given.get(dotted(key))
        values = [value for scan in self.scans for value in scan.values(dotted(table))] if dotted(table) else []
        only = values[0] if len(values) == 1 else None
        if any(leading_name(store) == dotted(table) for scan in self.scans for store in scan.stores):
            return ["*"]
        if wanted and isinstance(only, ast.Dict) and only.keys and all(map(text, only.keys)):
            return self._any([value for name, value in zip(only.keys, only.values) if text(name) == wanted], depth)
        return self.of(table, depth)

    def _variable(self, name: str, depth: int) -> list[str]:
        if name in self.given:
            return [self.given[name]]
        if name == "__name__":
            return [OWN_MODULE]
        if name == "__package__":
            return ["."]
        if name in self.parameters:
            return ["*"]
        values = [value for scan in self.scans for value in scan.values(name)]
        looped = [each for scan in self.scans for each in scan.looped()]
        if any(value in looped and not self._is_list(value) for value in values):
            return ["*"]
        return self._any(values, depth + 1) or ["*"]

    def _is_list(self, node: ast.expr | None) -> bool:
        """A loop over anything else, such as a dict, does not give its entries."""
        values = [node]
        if isinstance(node, ast.Name):
            values = [value for scan in self.scans for value in scan.values(node.id)]
        return all(isinstance(value, (ast.List, ast.Tuple, ast.Set)) for value in values)

    def _any(self, nodes: Sequence[ast.AST | None], depth: int) -> list[str]:
        return [each for node in nodes for each in self.of(node, depth)]

    def _joined(self, parts: Sequence[ast.AST], depth: int) -> list[str]:
        whole = [""]
        for part in parts:
            choices = self.of(part, depth)
            if len(whole) * len(choices) > 1000:
                choices = ["*"]
            whole = [start + choice for start in whole for choice in choices]
        return whole

    def programs(self, command: ast.expr | None, depth: int = 0) -> list[str]:
        """The programs or command lines that a command can start. Running the test in hand again counts as none."""
        if isinstance(command, ast.Name) and command.id not in self.parameters and depth < _DEPTH:
            values = [value for scan in self.scans for value in scan.values(command.id)]
            if self._start_may_change(command.id):
                return ["*"]
            if values and not any(value in scan.looped() for scan in self.scans for value in values):
                return [each for value in values for each in self.programs(value, depth + 1)]
        if isinstance(command, ast.Call) and dotted(command.func).endswith("split"):
            command = command.args[0] if command.args else getattr(command.func, "value", None)
        if isinstance(command, (ast.List, ast.Tuple)) and command.elts:
            if _SAME_TEST.match(ast.unparse(command)):
                return []
            command = command.elts[0]
        if isinstance(command, ast.Call) and dotted(command.func) == "os.path.join" and command.args:
            command = command.args[-1]
        return self.of(command)

    def _start_may_change(self, variable: str) -> bool:
        is_stored = any(leading_name(store) == variable for scan in self.scans for store in scan.stores)
        is_inserted = any(called == f"{variable}.insert" for scan in self.scans for called, _ in scan.calls)
        return is_stored or is_inserted

    def imported_by(self, call: ast.Call) -> list[str] | None:
        package = argument(call, 1, "package") if dotted(call.func).endswith("import_module") else None
        return self.modules(argument(call, 0, "name"), package)

    def modules(self, name: ast.AST | None, package: ast.AST | None = None) -> list[str] | None:
        """The modules that an import by name can load, or None if it could be any."""
        found = []
        for each in self.of(name):
            if each.startswith("..") and isinstance(name, (ast.JoinedStr, ast.BinOp)) and package is None:
                each = each[1:]  # __package__ + ".x"
            if package is None or not each.startswith((".", "*")):
                found.append(each)
                continue
            for start in self.of(package):
                if start in (".", OWN_MODULE) and each.startswith("."):
                    found.append(each)
                    if start == OWN_MODULE and each.startswith(".."):  # a sibling, unless this file is a package
                        found.append(each[1:])
                elif not each.startswith(("..", "*")):
                    found.append(start + each)
                else:
                    return None
        if any(not re.match(r"(\.|\w+\.|\w+$|<module>)", each) for each in found):
            return None
        return found


def argument(call: ast.Call, position: int, keyword: str) -> ast.expr | None:
    if len(call.args) > position:
        return call.args[position]
    return next((each.value for each in call.keywords if each.arg == keyword), None)
