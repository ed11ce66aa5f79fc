"""Keep a job's meaning when it moves to another workflow, with another name, other inputs and a shared run."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from ci_gen.adopt.importer.originals import is_action
from ci_gen.generate.expressions import literal
from ci_gen.spec.model import Data

EXPRESSION = re.compile(r"\$\{\{((?:'[^']*'|[^'])*?)\}\}")
NO_INPUTS = "github.event.no_inputs"  # null, as `inputs` is when a change starts the run
UPLOAD, DOWNLOAD = "actions/upload-artifact", "actions/download-artifact"

_ELSEWHERE = {"run-id", "artifact-ids"}
_NAME = re.compile(
    r"""'[^']*' | (?<![\w.-])(?: (?P<workflow>github\.workflow) | (?P<job>github\.job)
    | (?P<inputs>(?:github\.event\.)?inputs) )(?![\w-]) | \bneeds\['(?P<need>[\w-]+)'\]""",
    re.VERBOSE | re.IGNORECASE,
)


def map_text(value: Any, change: Callable[[str, str], str], key: str = "") -> Any:
    """A copy with `change(text, its key)` applied. Text that stays the same stays the same object."""
    if isinstance(value, dict):
        return type(value)({name: map_text(item, change, name) for name, item in value.items()})
    if isinstance(value, list):
        return [map_text(item, change) for item in value]
    changed = change(value, key) if isinstance(value, str) else value
    return value if changed == value else changed


def expressions(value: Any, key: str = "") -> Iterator[str]:
    """The inside of every expression; an `if` is one even without ${{ }}."""
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else (("", item) for item in value):
            yield from expressions(item, name)
    elif isinstance(value, str):
        yield from EXPRESSION.findall(value) or [value] * (key == "if")


def reads(value: Any, pattern: str) -> bool:
    """Does an expression name this context?"""
    bare = (re.sub(r"'[^']*'", "", expression) for expression in expressions(value))
    return any(re.search(rf"(?<![\w.-])(?:{pattern})(?![\w-])", text, re.IGNORECASE) for text in bare)


def moved(job: Data, title: str, job_id: str, artifact_prefix: str) -> Data:
    """The job, with the values written in that would otherwise change."""
    values = {"workflow": title, "job": job_id}

    def name(found: re.Match[str]) -> str:
        if found.lastgroup in values:
            return literal(values[found.lastgroup])
        return {"inputs": NO_INPUTS, "need": f"needs.{found['need']}"}.get(found.lastgroup or "", found[0])

    def expression(found: re.Match[str]) -> str:
        whole = _NAME.fullmatch(found[1].strip())
        if whole and whole.lastgroup in values and "${{" not in values[whole.lastgroup]:
            return values[whole.lastgroup]
        return "${{" + _NAME.sub(name, found[1]) + "}}"

    def change(text: str, key: str) -> str:
        return _NAME.sub(name, text) if key == "if" and "${{" not in text else EXPRESSION.sub(expression, text)

    result: Data = map_text(job, change)
    for step in result.get("steps", ()) if artifact_prefix else ():
        inputs = step["with"] if isinstance(step.get("with"), dict) else {}
        if is_action(step, DOWNLOAD) and is_wildcard(inputs):
            step["with"] = inputs | {"pattern": f"{artifact_prefix}{inputs.get('pattern', '*')}"}
        elif is_action(step, UPLOAD) or (is_action(step, DOWNLOAD) and not inputs.keys() & _ELSEWHERE):
            step["with"] = inputs | {"name": f"{artifact_prefix}{inputs.get('name', 'artifact')}"}
    return result


def is_wildcard(inputs: Data) -> bool:
    """Does a download with these inputs take whichever artifacts of the run match?"""
    return not inputs.keys() & {"name", *_ELSEWHERE}


def condition(text: str) -> str | None:
    """What an `if` tests. None if it mixes ${{ }} with other text, which is text to GitHub and so always true."""
    whole = EXPRESSION.fullmatch(text.strip())
    if whole and len(EXPRESSION.findall(text)) == 1:
        return whole[1].strip()
    return None if "${{" in text else text.strip()


def spelled(value: Any) -> str:
    """A YAML value as GitHub writes it into a command or a variable: 3.10 is `3.1`."""
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)
