"""Keep a job's meaning when it moves to another workflow, with another name, other inputs and a shared run."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ci_gen.adopt.importer.evaluate import Partly, Unknown, spelled
from ci_gen.adopt.importer.evaluate import value as evaluated
from ci_gen.adopt.importer.originals import is_action
from ci_gen.generate.expressions import literal
from ci_gen.spec.document import given, listed
from ci_gen.spec.model import Data

EXPRESSION = re.compile(r"\$\{\{((?:'[^']*'|[^'])*?)\}\}")
NO_INPUTS = "github.event.no_inputs"  # null, as `inputs` is when a change starts the run
KNOWN: Data = {"github": Partly(event=Partly(no_inputs=None))}  # before any run
IN_A_SCRIPT = KNOWN | {"runner": Partly(os="Linux")}
PER_CHANGE = r"github\.(ref|ref_name|head_ref|sha|run_id|event\.(pull_request|number|ref))"
UPLOAD, DOWNLOAD = "actions/upload-artifact", "actions/download-artifact"

_AS_TEXT = re.compile(r"\s*format\('\{0\}', ([A-Za-z][\w-]*\.[\w.-]+)\)\s*")
_FORMAT = re.compile(r"\s*format\('((?:[^']|'')*)'((?:, *[A-Za-z][\w.-]*)+)\)\s*")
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


def in_expressions(value: Any, change: Callable[[str], str], key: str = "") -> Any:
    """A copy with the inside of every expression changed."""

    def changed(text: str, key: str) -> str:
        if key == "if" and "${{" not in text:
            return change(text)
        return EXPRESSION.sub(lambda found: "${{" + change(found[1]) + "}}", text)

    return map_text(value, changed, key)


def folded(value: Any, key: str = "") -> Any:
    """A copy in which each expression that has one value in every run is written out, unless its type counts."""

    def fold(text: str, key: str) -> str:
        def written_out(found: re.Match[str]) -> str:
            if plain := _AS_TEXT.fullmatch(found[1]):  # which it becomes anyway
                return f"${{{{ {plain[1]} }}}}" if key in ("run", "name") or key.isupper() else found[0]
            result = evaluated(found[1], KNOWN)
            if isinstance(result, Unknown):
                return _without_format(found)
            is_scalar = not isinstance(result, dict | list) and "${{" not in spelled(result)
            is_text = isinstance(result, str) or found[0] != text or key == "run"
            return spelled(result) if is_scalar and is_text else found[0]

        return text if key == "if" else EXPRESSION.sub(written_out, text)

    return map_text(value, fold, key)


def _without_format(expression: re.Match[str]) -> str:
    """`a-${{ b.c }}` for `${{ format('a-{0}', b.c) }}`."""
    found = _FORMAT.fullmatch(expression[1])
    if not found:
        return expression[0]
    arguments = {f"{{{number}}}": name for number, name in enumerate(re.findall(r"[\w.-]+", found[2]))}
    pieces = re.split(r"(\{\d+\})", found[1].replace("''", "'"))
    if re.search("[{}]", "".join(pieces[::2])) or not arguments.keys() >= set(pieces[1::2]) or not any(pieces[::2]):
        return expression[0]
    return "".join(f"${{{{ {arguments[piece]} }}}}" if piece in arguments else piece for piece in pieces)


def as_expression(text: str) -> str:
    """One expression for a text that may hold several."""
    pieces = EXPRESSION.split(text)
    if len(pieces) == 1:
        return literal(text)
    if pieces[::2] == ["", ""]:
        return pieces[1].strip() if re.fullmatch(r"\s*[\w.-]+\s*", pieces[1]) else f"({pieces[1].strip()})"
    plain = [piece.replace("{", "{{").replace("}", "}}") for piece in pieces[::2]]
    template = "".join(f"{piece}{{{number}}}" for number, piece in enumerate(plain[:-1])) + plain[-1]
    return f"format({literal(template)}, {', '.join(piece.strip() for piece in pieces[1::2])})"


def upstream(jobs: Mapping[str, Data], job_id: str) -> list[str]:
    """All that the job waits for, directly or not."""
    found = [job_id]
    for name in found:
        found += [need for need in listed(jobs[name].get("needs")) if need in jobs and need not in found]
    return found[1:]


def expressions(value: Any, key: str = "") -> Iterator[str]:
    """The inside of every expression; an `if` is one even without ${{ }}."""
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else (("", item) for item in value):
            yield from expressions(item, name)
    elif isinstance(value, str):
        found = EXPRESSION.findall(value)
        yield from [value] if key == "if" and not found else found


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
    if reads(result, NO_INPUTS):
        result = folded(result)
    for step in result.get("steps", ()) if artifact_prefix else ():
        inputs = step["with"] if isinstance(step.get("with"), dict) else {}
        if is_action(step, DOWNLOAD) and is_wildcard(inputs):
            step["with"] = inputs | {"pattern": f"{artifact_prefix}{inputs.get('pattern', '*')}"}
        elif is_action(step, UPLOAD) or (is_action(step, DOWNLOAD) and not inputs.keys() & _ELSEWHERE):
            step["with"] = inputs | {"name": f"{artifact_prefix}{inputs.get('name', 'artifact')}"}
    return result


def without_logs(job: Data, pattern: str) -> Data:
    """The job, with a pattern on each download that would take every artifact of the run."""
    if not pattern or "steps" not in job:
        return job
    narrowed = (step | {"with": given(step.get("with")) | {"pattern": pattern}} for step in job["steps"])
    return job | {"steps": [new if takes_all(old) else old for old, new in zip(job["steps"], narrowed, strict=True)]}


def takes_all(step: Data) -> bool:
    inputs = given(step.get("with"))
    return is_action(step, DOWNLOAD) and is_wildcard(inputs) and inputs.get("pattern", "*") == "*"


def is_wildcard(inputs: Data) -> bool:
    """Does a download with these inputs take whichever artifacts of the run match?"""
    return not inputs.keys() & {"name", *_ELSEWHERE}


def condition(text: str) -> str | None:
    """What an `if` tests. None if it mixes ${{ }} with other text, which is text to GitHub and so always true."""
    whole = EXPRESSION.fullmatch(text.strip())
    if whole and len(EXPRESSION.findall(text)) == 1:
        return whole[1].strip()
    return None if "${{" in text else text.strip()
