"""Say once what several specs have in common."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from ci_gen.adopt.importer.context import EXPRESSION, map_text
from ci_gen.generate.emit import Inline
from ci_gen.spec.document import typed
from ci_gen.spec.model import Data

COMPONENT = "${{ component }}"
_ORDER = """extends paths on events host needs timeout-minutes matrix image container-options gpus checkout env github
    steps""".split()  # noqa: SIM905
_BY_KEY = ("env", "github", "suites")  # `extends` merges these key by key; a matrix stays whole, to keep its order
_LITERAL = ("host", "needs", "on", "events", "uses")


def factor(specs: dict[str, Data]) -> tuple[dict[str, Data], dict[str, Data]]:
    """The specs, by component, and the templates that they extend."""
    templates: dict[str, Data] = {}
    specs = {name: _hoisted(spec) for name, spec in specs.items()}
    general = {name: _generalized(spec, name) for name, spec in specs.items()}
    for family in _alike(general, _work):
        title = _title(family, templates)
        templates[title] = _common([general[name] for name in family])
        for name in family:
            own = _specific(_without(general[name], templates[title]), name)
            specs[name] = {"extends": title} | own
    # Then single suites, wherever they are.
    places = {
        f"{owner}/{name}": (spec["suites"], name) for owner, spec in specs.items() for name in spec.get("suites", ())
    }
    places |= {
        f"/{owner}/{name}": (spec["suites"], name)
        for owner, spec in templates.items()
        for name in spec.get("suites", ())
    }
    suites = {
        place: holder[name] if place[0] == "/" else _generalized(holder[name], place.partition("/")[0])
        for place, (holder, name) in places.items()
    }
    for family in _alike(suites, _steps):
        title = _title([places[place][1] for place in family], templates)
        shared = _common([suites[place] for place in family])
        templates[title] = {key: value for key, value in shared.items() if key != "needs"}
        for place in family:
            holder, name = places[place]
            own = _without(suites[place], templates[title])
            holder[name] = {"extends": title} | (own if place[0] == "/" else _specific(own, place.partition("/")[0]))
    return {name: _tidy(spec) for name, spec in specs.items()}, {name: _tidy(t) for name, t in templates.items()}


def _fingerprint(value: Any) -> str:
    """Equal only for values that are typed alike: 3.10, 3.1 and "3.10" all differ."""
    return json.dumps([value, typed(value)], sort_keys=True)


def _steps(suite: Data) -> Any:
    """A script's steps and those of a job that passes through never make one template."""
    passed_through = suite.get("github", {}).get("steps")
    return suite.get("steps") or (passed_through and {"github": passed_through})


def _work(spec: Data) -> Any:
    """What makes a family: the same steps or called workflow in each job."""
    suites = spec.get("suites", {"": spec})
    return {name: _steps(suite) or suite.get("github", {}).get("uses") for name, suite in suites.items()}


def _alike(specs: dict[str, Data], part: Callable[[Data], Any]) -> list[list[str]]:
    groups: dict[str, list[str]] = {}
    for name, spec in specs.items():
        if work := part(spec):
            groups.setdefault(_fingerprint(work), []).append(name)
    return sorted((names for names in groups.values() if len(names) > 1), key=len, reverse=True)


def _common(specs: list[Data], nested: Iterable[str] = _BY_KEY) -> Data:
    common = {}
    for key in specs[0]:
        values = [spec[key] for spec in specs if key in spec]
        if len(values) < len(specs):
            continue
        if len(set(map(_fingerprint, values))) == 1:
            common[key] = values[0]
        elif key in nested and (inner := _within(key, values)):
            common[key] = inner
    return common


def _within(key: str, values: list[Data]) -> Data:
    if key != "suites":
        return _common(values, ())
    return {name: _common([suites[name] for suites in values]) for name in values[0]}


def _without(spec: Data, common: Data) -> Data:
    """What a spec must still say. All that `common` holds is in it."""
    rest = {}
    for key, value in spec.items():
        if key not in common:
            rest[key] = value
        elif key in _BY_KEY:
            if key == "suites":
                inner = {name: own for name, suite in value.items() if (own := _without(suite, common[key][name]))}
            else:
                inner = {name: item for name, item in value.items() if name not in common[key]}
            rest |= {key: inner} if inner else {}
    return rest


def _hoisted(spec: Data) -> Data:
    """With what all its suites share as their defaults."""
    if "suites" not in spec:
        return spec
    shared = _common(list(spec["suites"].values()))
    shared.pop("steps", None)
    if github := {
        key: value for key, value in shared.pop("github", {}).items() if key not in ("steps", "uses", "with")
    }:
        shared["github"] = github
    return spec | shared | {"suites": {name: _without(suite, shared) for name, suite in spec["suites"].items()}}


def _generalized(spec: Data, name: str) -> Data:
    """With the placeholder wherever the component's name stands as a word, outside expressions."""
    if not re.match(r"[A-Za-z]", name) or name.lower() in ("true", "false", "null"):
        return spec
    word = re.compile(rf"{EXPRESSION.pattern}|(?P<name>(?<![A-Za-z0-9$]){re.escape(name)}(?![A-Za-z0-9]))")

    def change(text: str, key: str) -> str:
        return (
            text
            if key in (*_LITERAL, "if", "shell", "id")
            else word.sub(lambda found: COMPONENT if found["name"] else found[0], text)
        )

    def general(key: str, value: Any) -> Any:
        if key == "suites":
            return {suite: _generalized(inner, name) for suite, inner in value.items()}
        return value if key in _LITERAL else map_text(value, change, key)

    return {key: general(key, value) for key, value in spec.items()}


def _specific(spec: Data, name: str) -> Data:
    result: Data = map_text(spec, lambda text, key: text.replace(COMPONENT, name))
    return result


def _title(members: list[str], taken: Iterable[str]) -> str:
    """The words that the members' names share."""
    words = [re.split(r"[-_.]", member) for member in members]
    shared = [word for word in words[0] if all(word in others for others in words)]
    title = "-".join(shared) or ("component" if len(members) > 3 else f"like-{members[0]}")
    return next(name for n in range(1, 1 << 30) if (name := title + f"-{n}" * (n > 1)) not in taken)


def _tidy(spec: Data) -> Data:
    tidy = {key: spec[key] for key in _ORDER if key in spec}
    if "github" in tidy:
        tidy["github"] = dict(sorted(tidy["github"].items(), key=lambda item: item[0] == "steps"))
    if "steps" in tidy:
        tidy["steps"] = [
            step | ({"when": Inline(step["when"])} if isinstance(step.get("when"), dict) else {})
            for step in tidy["steps"]
        ]
    return tidy | (
        {"suites": {name: _tidy(suite) for name, suite in spec["suites"].items()}} if "suites" in spec else {}
    )
