"""Imports by key, where `dispatch("a")` loads `package.a.backend` and no other backend."""

from __future__ import annotations

from .computed import IMPORTERS, Values
from .graph import Graph
from .program import LOAD, WHOLE, Module
from .syntax import FUNCTIONS, Function, Scan, dotted, parameters, parse, scan_bodies


def _key(function: Function) -> str:
    return next((name for name in parameters(function) if name not in ("self", "cls")), "")


def _last(name: str) -> str:
    return name.rpartition(".")[2]


class KeyedImports:
    """A file whose computed imports depend on nothing but the first argument of some of its functions."""

    def __init__(self, source: bytes) -> None:
        module = parse(source)
        self.top = Scan(module.body if module else ())
        self.bodies = {function: scan_bodies([function]) for function in self.top.functions}
        self.imports = [
            (function, call)
            for function, body in self.bodies.items()
            for called, call in body.calls
            if _last(called) in IMPORTERS
        ]
        takers = self._takers()
        is_exact = all("*" not in name for name in self.modules("key"))
        top_level = [node for node in (module.body if module else ()) if isinstance(node, FUNCTIONS)]
        # The functions that other files call with a key.
        self.entries = {function.name for function in top_level if function in takers and is_exact}

    def _takers(self) -> list[Function]:
        """The functions that pass their key on to an import. There are none if any code passes something else."""
        takers = list(dict.fromkeys(function for function, _ in self.imports))
        for taker in takers:  # grows
            body = self.bodies[taker]
            inner = [name for function in body.functions for name in parameters(function)]
            if _key(taker) in (*body.bound, *inner):
                return []
            for function, scan in [*self.bodies.items(), (None, self.top)]:
                calls = [call for called, call in scan.calls if _last(called) == taker.name]
                if any(_last(name) == taker.name for name in scan.names):
                    return []
                if not calls:
                    continue
                if not function or any(not call.args or dotted(call.args[0]) != _key(function) for call in calls):
                    return []
                if function not in takers:
                    takers.append(function)
        return takers

    def modules(self, key: str) -> list[str]:
        found = []
        for function, call in self.imports:
            values = Values([self.bodies[function], self.top], parameters(function), {_key(function): key})
            found += values.imported_by(call) or ["*"]
        return found


def narrow_by_key(graph: Graph, loader: Module, keyed: KeyedImports) -> None:
    """Let a call with a literal key depend on that key's modules alone. Any other use still depends on them all."""
    if not keyed.entries:
        return
    program, users, own = graph.program, graph.users, set(loader.nodes)
    patterns = [name for node in loader.nodes for name in program.statements[node][1].loads]
    keys = {key for name in patterns for key, _ in program.locate(loader, name)} - {loader.key}
    plugins = [program.modules[program.paths[key]] for key in keys if key in program.paths]
    # What leads from the plugins into the loader: its imports of them, and what they register with it.
    inputs = {program.node(kind, key) for key in keys for kind in (WHOLE, LOAD)}
    inputs.update(node for plugin in plugins for node in plugin.nodes if node in graph.writes)
    graph.exact.update(node for node in inputs if node in graph.writes and graph.writes[node] & own)
    any_key = program.node("any key", loader.key)
    relays = []
    for node in inputs:
        relays += [user for user in users[node] if user in own]
        users[node] = [any_key if user in own else user for user in users[node]]
    relays = list(set(relays))
    for relay in relays:  # grows
        relays += {user for user in users[relay] if user in own}.difference(relays)
    for user in {user for relay in relays for user in users[relay]} - own - inputs - set(graph.tests.values()):
        given = _keys_given(graph, user, set(relays), keyed.entries)
        if given is None:
            users[any_key].append(user)
        for name in {name for key in given or () for name in keyed.modules(key)}:
            for key, _ in program.locate(loader, name):
                users[program.node(WHOLE, key)].append(user)
                users[program.node(LOAD, key)].append(user)


def _keys_given(graph: Graph, user: int, relays: set[int], entries: set[str]) -> list[str] | None:
    """The keys with which a statement calls the loader, or None if it uses the loader in any other way."""
    if user not in graph.program.statements:
        return None
    module, statement = graph.program.statements[user]
    resolve = graph.program.resolve
    if any(hit.node in relays for reference in statement.uses for hit in resolve(module, reference)):
        return None
    calls = [(hit, key) for called, key in statement.named_calls for hit in resolve(module, called)]
    calls = [(hit, key) for hit, key in calls if hit.node in relays]
    if not calls or any(hit.name not in entries or hit.rest for hit, _ in calls):
        return None
    return [key for _, key in calls]
