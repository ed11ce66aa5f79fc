"""Apply `extends`, and lay one spec over another."""

import re
from collections.abc import Iterable
from copy import copy
from typing import Any, NamedTuple

from ci_gen.runtime.core.console import suggest
from ci_gen.spec.diagnostics import Problems
from ci_gen.spec.document import Text, given, listed, text

Spec = dict[Any, Any]

MAX_CHAIN = 40
_BY_KEY = ("matrix", "env", "github", "checkout", "tiers", "subsets", "split", "suites", "change-steps")
_BY_NAME = ("suites", "change-steps")  # each entry of these is merged in its turn
_REPLACED = "replaced steps"  # the lists of steps that a spec's own have replaced


class PathSources(NamedTuple):
    """A spec's `paths`. Its own list goes on from each inherited one, but no template's cuts into another's."""

    inherited: tuple[tuple[Text, ...], ...] = ()
    own: tuple[Text, ...] = ()

    def lists(self) -> tuple[tuple[Text, ...], ...]:
        result: list[tuple[Text, ...]] = []
        for patterns in self.inherited:
            if result and _only_excludes(patterns):  # it can only mean the others
                result = [earlier + patterns for earlier in result]
            else:
                result.append(patterns)
        lists = [patterns + self.own for patterns in result] or [self.own]
        lists = [patterns for patterns in lists if not _only_excludes(patterns)] or lists
        return tuple(dict.fromkeys(filter(None, lists)))


def _only_excludes(patterns: Iterable[Text]) -> bool:
    return all(pattern.startswith("!") for pattern in patterns)


def path_sources(spec: Spec) -> PathSources:
    paths = spec.get("paths")
    return paths if isinstance(paths, PathSources) else PathSources(own=tuple(listed(paths)))


def merge(base: Spec, over: Spec) -> Spec:
    """Values and lists replace, but `paths` and `depends-on` add up, and _BY_KEY merge, unless written as `{}`."""
    if "steps" in base and over.get("steps", base["steps"]) is not base["steps"]:
        base = {key: value for key, value in base.items() if key != "change-steps"}  # they were for the old steps
    merged = base | over
    if "paths" in base and "paths" in over:
        later = path_sources(over)
        merged["paths"] = PathSources(path_sources(base).lists() + later.inherited, later.own)
    if "depends-on" in base and "depends-on" in over:
        merged["depends-on"] = [*listed(base["depends-on"]), *listed(over["depends-on"])]
    if "steps" in base and "steps" in over:
        merged[_REPLACED] = (*base.get(_REPLACED, ()), *over.get(_REPLACED, ()), base["steps"])
    for key in _BY_KEY:
        if all(isinstance(spec.get(key), dict) and spec[key] for spec in (base, over)):
            merged[key] = base[key] | over[key]
            for name in base[key].keys() & over[key].keys() if key in _BY_NAME else ():
                merged[key][name] = merge(given(base[key][name]), given(over[key][name]))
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
        self._ancestors: dict[str, set[str]] = {}  # by template, those that it extends, directly or not

    def apply(self, spec: Spec, chain: tuple[str, ...] = ()) -> Spec:
        """The spec over its templates, with its suites over theirs. `broken` marks a template that was not found."""
        result: Spec = {}
        templates = [(name, self._template(name, chain)) for name in listed(spec.get("extends"))]
        applied: set[str] = set()
        for name, template in templates:
            if _loses_steps(result, template, spec):
                message = f"the steps of '{name}' would replace those of an earlier template"
                self.problems.add(
                    name.at, message, "make each a suite of its own, under `suites`, or write `steps` here"
                )
            news = _inherited(template)
            for shared in applied & self._ancestors.get(name, set()):  # it must not undo what the earlier ones changed
                news = _without(news, self.resolved.get(shared, {}))
            result = merge(result, news)
            applied |= {name, *self._ancestors.get(name, ())}
        own = {key: value for key, value in spec.items() if key != "extends"}
        if "suites" in own:
            own["suites"] = {name: self.apply(given(suite), chain) for name, suite in own["suites"].items()}
            result = _lift(own["suites"], result)
        result = merge(result, own)
        for name, template in templates if "steps" not in spec else ():
            if _suites_drop_steps(template, [other for _, other in templates], result):
                remedy = "make it a suite of its own, under `suites`"
                self.problems.add(name.at, f"no suite would run the steps of '{name}'", remedy)
        return result

    def _template(self, name: Text, chain: tuple[str, ...]) -> Spec:
        if name not in self.specs:
            self.problems.add(name.at, f"unknown template '{name}'", suggest(name, self.specs))
        elif name in chain:
            cycle = " -> ".join([*chain[chain.index(name) :], name])
            self.problems.add(name.at, f"templates form a cycle: {cycle}", "remove one `extends`")
        elif len(chain) >= MAX_CHAIN:
            self.problems.add(name.at, f"templates are nested more than {MAX_CHAIN} deep", "flatten them")
        elif name not in self.resolved:
            spec = given(self.specs[name])
            self.resolved[name] = self.apply(spec, (*chain, name))
            parents = listed(spec.get("extends"))
            self._ancestors[name] = set(parents).union(*(self._ancestors.get(parent, ()) for parent in parents))
        return self.resolved.get(name, {"broken": True})


def _inherited(template: Spec) -> Spec:
    if "paths" not in template:
        return template
    return template | {"paths": PathSources(inherited=path_sources(template).lists())}


def _without(template: Spec, ancestor: Spec) -> Spec:
    """Less the values that it only has from this ancestor. Those are the very same objects."""
    own = {}
    for key, value in template.items():
        inherited = ancestor.get(key)
        if value is inherited:
            continue
        if key in _BY_KEY and value and isinstance(value, dict) and isinstance(inherited, dict):
            if key in _BY_NAME:
                value = {name: _without(given(entry), given(inherited.get(name))) for name, entry in value.items()}
            else:
                value = {name: entry for name, entry in value.items() if entry is not inherited.get(name)}
            if not value:
                continue
        own[key] = value
    return own


def _lift(suites: Spec, component: Spec) -> Spec:
    """Move the suites' `paths` and `depends-on` to their component. Exclusions alone count only if all have them."""
    others: list[Spec] = [{} for name in component.get("suites", {}) if name not in suites]
    paths = [path_sources(suite).lists() for suite in [*suites.values(), *others]]
    for suite, lists in zip(suites.values(), paths, strict=False):
        lifted = {key: suite.pop(key) for key in ("paths", "depends-on") if key in suite}
        if all(map(_only_excludes, lists)) and any(lists != other for other in paths):
            lifted.pop("paths", None)
        component = merge(component, _inherited(lifted))
    return component


def _suites_drop_steps(template: Spec, templates: list[Spec], result: Spec) -> bool:
    """Does another template, which does not extend this one, bring suites that leave its steps to none?"""
    steps = template.get("steps")
    with_suites = [other for other in templates if other.get("suites")]
    if not steps or not with_suites or any(_has_had(other, steps) for other in with_suites):
        return False
    suites = result["suites"].values()
    return bool(suites) and all("steps" in suite and not _has_had(suite, steps) for suite in suites)


def _has_had(spec: Spec, steps: object) -> bool:
    return steps in (spec.get("steps"), *spec.get(_REPLACED, ()))


def _loses_steps(earlier: Spec, later: Spec, extender: Spec) -> bool:
    """Would one template's steps replace another's, which it does not extend, in the spec or in one of its suites?"""
    if "steps" in earlier and "steps" in later and "steps" not in extender and not _has_had(later, earlier["steps"]):
        return True
    suites = [spec.get("suites", {}) for spec in (earlier, later, extender)]
    return any(_loses_steps(*(given(own.get(name)) for own in suites)) for name in suites[0].keys() & suites[1].keys())
