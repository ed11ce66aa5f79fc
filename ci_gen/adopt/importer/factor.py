"""Say once what several specs have in common."""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from ci_gen.adopt.importer.context import EXPRESSION, map_text
from ci_gen.generate.emit import Inline
from ci_gen.spec.document import typed
from ci_gen.spec.model import Data

Key = TypeVar("Key")
COMPONENT = "${{ component }}"
_ORDER = """extends paths on events host needs timeout-minutes matrix image container-options gpus checkout env github
    steps change-steps""".split()  # noqa: SIM905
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
    # Then single suites, wherever they are: those with the same steps, and those with mostly the same.
    _share_suites(specs, templates, _steps)
    _share_suites(specs, templates, _outline)
    return {name: _tidy(spec) for name, spec in specs.items()}, {name: _tidy(t) for name, t in templates.items()}


class _Place(NamedTuple):
    """Where a suite is written."""

    suites: Data
    name: str
    component: str  # empty in a template


def _share_suites(specs: dict[str, Data], templates: dict[str, Data], part: Callable[[Data], Any]) -> None:
    """Give a template to each family of suites that have the same `part`."""
    owners = [*specs.items(), *(("", template) for template in templates.values())]
    places = [_Place(spec["suites"], name, owner) for owner, spec in owners for name in spec.get("suites", ())]
    suites = {number: _generalized(place.suites[place.name], place.component) for number, place in enumerate(places)}
    for family in _alike(suites, part):
        members = [suites[number] for number in family]
        template = {key: value for key, value in _common(members).items() if key != "needs"}
        if part is _outline:
            template["steps"] = [_common(list(steps)) for steps in zip(*(m["steps"] for m in members), strict=True)]
            if 2 * len(json.dumps(template["steps"])) < max(len(json.dumps(m["steps"])) for m in members):
                continue  # too little in common to be worth looking in two places
        title = _title([places[number].name for number in family], templates)
        templates[title] = template
        for number in family:
            own, place = _without(suites[number], template), places[number]
            if changes := _changed_steps(suites[number].get("steps", ()), template.get("steps", ())):
                own["change-steps"] = changes
            place.suites[place.name] = {"extends": title} | _specific(own, place.component)


def _changed_steps(steps: Sequence[Data], shared: Sequence[Data]) -> Data:
    rests = ((step, _without(step, common)) for step, common in zip(steps, shared, strict=True))
    return {step["name"]: rest for step, rest in rests if rest}


def _outline(suite: Data) -> Any:
    """A script's steps, each by its name alone if `change-steps` can find it by that."""
    steps = suite.get("steps", ())
    names = [str(step.get("name", "")) for step in steps]
    return [
        name if name and names.count(name) == 1 and "${{" not in name else step
        for name, step in zip(names, steps, strict=True)
    ]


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


def _alike(specs: dict[Key, Data], part: Callable[[Data], Any]) -> list[list[Key]]:
    groups: dict[str, list[Key]] = {}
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
    result: Data = map_text(spec, lambda text, key: text.replace(COMPONENT, name or COMPONENT))
    return result


def _title(members: list[str], taken: Iterable[str]) -> str:
    """The words that the members' names share."""
    words = [re.split(r"[-_.]", member) for member in members]
    shared = [word for word in words[0] if not word.isdigit() and all(word in others for others in words)]
    title = "-".join(shared) or ("component" if len(members) > 3 else f"like-{members[0]}")
    numbered = (f"{title}-{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([title], numbered) if name not in taken)


def _tidy(spec: Data) -> Data:
    tidy = {key: spec[key] for key in _ORDER if key in spec}
    if "github" in tidy:
        tidy["github"] = dict(sorted(tidy["github"].items(), key=lambda item: item[0] == "steps"))
    if "matrix" in tidy and all(len(values) == 1 and isinstance(values[0], str) for values in tidy["matrix"].values()):
        tidy["matrix"] = Inline(tidy["matrix"])
    if "steps" in tidy:
        tidy["steps"] = [
            step | ({"when": Inline(step["when"])} if isinstance(step.get("when"), dict) else {})
            for step in tidy["steps"]
        ]
    return tidy | (
        {"suites": {name: _tidy(suite) for name, suite in spec["suites"].items()}} if "suites" in spec else {}
    )
