"""Apply `extends`, and lay one spec over another."""

import re
from copy import copy
from typing import Any

from ci_gen.runtime.core.console import suggest
from ci_gen.spec.diagnostics import Problems
from ci_gen.spec.document import Text, given, listed, text

Spec = dict[Any, Any]

MAX_CHAIN = 40
_ADDED = ("paths", "depends-on")  # replacing these would lose changes silently
_BY_KEY = ("matrix", "env", "github", "checkout", "tiers", "subsets", "split", "suites")


def merge(base: Spec, over: Spec) -> Spec:
    """Values and lists replace, but for _ADDED; the mappings in _BY_KEY merge key by key, unless written as `{}`."""
    merged = base | over
    for key in _ADDED:
        if key in base and key in over:
            merged[key] = [*listed(base[key]), *listed(over[key])]
    for key in _BY_KEY:
        if base.get(key) and over.get(key):
            merged[key] = base[key] | over[key]
            if key == "suites":
                for name in base[key].keys() & over[key].keys():
                    merged[key][name] = merge(base[key][name], over[key][name])
    return merged


def fill(value: Any, word: str, filling: str) -> Any:
    """A copy with `${{ word }}` replaced in all text. GitHub has no such contexts, so no expression is mistaken."""
    if isinstance(value, Text) and "${{" in value:
        return text(re.sub(rf"\$\{{\{{ *{word} *\}}\}}", lambda _: filling, value), value.at, value.plain)
    if not isinstance(value, dict | list):
        return value
    filled = copy(value)
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        filled[key] = fill(item, word, filling)
    return filled


class Templates:
    def __init__(self, specs: Spec, problems: Problems) -> None:
        self.specs, self.problems = specs, problems
        self.resolved: dict[str, Spec] = {}

    def apply(self, spec: Spec, chain: tuple[str, ...] = ()) -> Spec:
        """The spec over its templates, with its suites over theirs. `broken` marks a template that was not found."""
        result: Spec = {}
        for name in listed(spec.get("extends")):
            result = merge(result, self._template(name, chain))
        own = {key: value for key, value in spec.items() if key != "extends"}
        if "suites" in own:
            own["suites"] = {name: self.apply(given(suite), chain) for name, suite in own["suites"].items()}
            for suite in own["suites"].values():
                result = merge(result, {key: suite.pop(key) for key in _ADDED if key in suite})
        return merge(result, own)

    def _template(self, name: Any, chain: tuple[str, ...]) -> Spec:
        if name not in self.specs:
            self.problems.add(name.at, f"unknown template '{name}'", suggest(name, self.specs))
        elif name in chain:
            cycle = " -> ".join([*chain[chain.index(name) :], name])
            self.problems.add(name.at, f"templates form a cycle: {cycle}", "remove one `extends`")
        elif len(chain) >= MAX_CHAIN:
            self.problems.add(name.at, f"templates are nested more than {MAX_CHAIN} deep", "flatten them")
        elif name not in self.resolved:
            self.resolved[name] = self.apply(given(self.specs[name]), (*chain, name))
        return self.resolved.get(name, {"broken": True})
