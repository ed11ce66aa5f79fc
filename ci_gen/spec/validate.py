"""Check a document against the schema, and word the findings for people."""

from typing import Any

from jsonschema import Draft202012Validator, ValidationError

from ci_gen.runtime.core.console import suggest
from ci_gen.spec.diagnostics import Problems
from ci_gen.spec.document import Text, given, text, typed
from ci_gen.spec.schema import Schema

_KINDS = {
    "string": "text",
    "object": "keys and values",
    "array": "a list",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
}
# GitHub's spelling of things that have a place of their own here.
_ELSEWHERE = {
    "runs-on": "name a `host`, and give it `labels` in _project.yml",
    "paths-ignore": 'add "!pattern" to `paths`, or use `ignore` in _project.yml',
    "strategy": "write `matrix` directly",
    "shell": "give it to each step",
    "paths": "it belongs at the top of a component's spec; a suite with files of its own needs a spec of its own",
} | dict.fromkeys(("container", "services", "permissions", "environment"), "put it under `github:`")


def validate(document: Any, schema: Schema, problems: Problems) -> dict[Any, Any]:
    """The document less whatever is invalid, so that later checks can still run."""
    invalid: list[tuple[Any, Any]] = []
    broken: list[dict[Any, Any]] = []  # templates that lose something, which would mislead the checks on their users
    for error in Draft202012Validator(schema).iter_errors(typed(document)):
        if error.instance is None:
            continue  # an empty key counts as absent
        parent, value, path = None, document, list(error.path)
        if path[:1] == ["templates"] and path[1:] and isinstance(document["templates"][path[1]], dict):
            broken.append(document["templates"][path[1]])
        for part in error.path:
            parent, value = value, value[part]
        if error.validator == "additionalProperties":
            known = error.schema["properties"]
            for key in value:
                if key not in known:
                    problems.add(key.at, f"unknown key '{key}'", _ELSEWHERE.get(key) or suggest(key, known))
                    invalid.append((value, key))
            continue
        message, remedy = _explain(error)
        if isinstance(value, Text) and _fits_unquoted(value, error.schema):
            remedy = "remove the quotes"
        problems.add(value.at, message, remedy)
        if parent is None:
            return {}
        invalid.append((parent, error.path[-1]))
    for parent, key in invalid:
        if isinstance(parent, dict):
            parent.pop(key, None)
        else:
            parent[key] = None
    for template in broken:
        template["broken"] = True
    return given(document)


def _fits_unquoted(value: Text, schema: Any) -> bool:
    return bool(value) and Draft202012Validator(schema).is_valid(typed(text(value, value.at, plain=True)))


def _explain(error: ValidationError) -> tuple[str, str]:
    keys = [part for part in error.path if isinstance(part, str)]
    subject = f"'{keys[-1]}'" if keys else "a spec"
    if error.path and isinstance(error.path[-1], int):
        subject = f"an entry of {subject}"
    limit: Any = error.validator_value
    schema: Any = error.schema
    if error.validator == "type":
        kinds = [limit] if isinstance(limit, str) else limit
        if "string" in kinds and "number" in kinds:
            kinds = [kind for kind in kinds if kind not in ("number", "boolean")]
        wanted = " or ".join(_KINDS[kind] for kind in kinds if kind != "null")
        quote = "; a value that holds ': ' or starts with { needs quotes" if isinstance(error.instance, dict) else ""
        return f"{subject} has the wrong type", f"write {wanted}{quote}"
    if error.validator == "enum":
        if keys == ["version"]:
            return f"this ci-gen reads spec version 1, not {error.instance}", "upgrade ci-gen"
        return f"{subject} cannot be '{error.instance}'", suggest(str(error.instance), limit)
    if error.validator == "pattern":
        return f"{subject} cannot be '{error.instance}'", f"write it like {schema['examples'][0]}"
    bound = {"minimum": "at least", "exclusiveMinimum": "more than", "maximum": "at most"}[str(error.validator)]
    return f"{subject} is out of range", f"use {bound} {limit}"
