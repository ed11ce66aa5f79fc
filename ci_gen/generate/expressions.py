"""GitHub's `${{ }}` expressions: writing them, and telling which of a spec's a script can work out by itself."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence

from ci_gen.runtime.core.cells import output_variable, variable
from ci_gen.spec.document import place_of, text
from ci_gen.spec.model import Step

_PLAIN = re.compile(
    r"\$\{\{\s*(?:matrix\.(?P<axis>[\w.-]+)|env\.(?P<name>[A-Za-z_]\w*)"
    r"|(?P<folder>github\.workspace|runner\.temp)"
    r"|steps\.(?P<step>[\w-]+)\.outputs\.(?P<output>[\w-]+))\s*\}\}"
)
# What other jobs, actions and the matrix decide. Without it, a job is not the one that the workflow runs.
_DECISIVE = re.compile(r"\$\{\{(?:(?!\}\}).)*(?<![\w.])(needs|steps|matrix)\s*[.\[)]", re.DOTALL)
ALWAYS = ("always()", "!cancelled()", "success() || failure()")


def all_of(*conditions: str | None) -> str:
    """Conditions, which may come from a spec with or without ${{ }}, as one."""
    parts = [_bare(condition) for condition in conditions if condition]
    if len(parts) > 1:
        parts = [f"({part})" if "||" in part.replace("|| '{}'", "") else part for part in parts]
    return f"${{{{ {' && '.join(parts)} }}}}" if parts else ""


def is_always(condition: str) -> bool:
    return _bare(condition) in ALWAYS


def _bare(condition: str) -> str:
    unwrapped = re.sub(r"(?s)^\$\{\{((?:(?!\$\{\{).)*)\}\}$", r"\1", condition.strip())
    return re.sub(r"(?s)\$\{\{(.*?)\}\}", r"(\1)", unwrapped).strip()


def literal(value: str) -> str:
    """Text inside an expression."""
    return "'" + value.replace("'", "''") + "'"


def texts_in(value: object) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)
    elif isinstance(value, str):
        yield value


def secrets_in(value: object) -> list[str]:
    """The secrets that expressions in it name."""
    expressions = (found for item in texts_in(value) for found in re.findall(r"(?s)\$\{\{.*?\}\}", item))
    names = (name for expression in expressions for name in re.findall(r"\bsecrets\.([\w-]+)", expression))
    return sorted({name.upper() for name in names})


def rewritten(value: object, change: Callable[[str], str]) -> object:
    """A copy with each text changed."""
    if isinstance(value, dict):
        return type(value)({key: rewritten(item, change) for key, item in value.items()})
    if isinstance(value, list):
        return [rewritten(item, change) for item in value]
    if isinstance(value, str) and change(value) != value:
        return text(change(value), place_of(value))
    return value


def run_step_ids(steps: Sequence[Step]) -> set[str]:
    """The steps whose outputs a script has wherever it runs."""
    return {step.id for step in steps if step.id and not step.action and not step.condition}


def split_value(value: str, run_steps: Collection[str] = ()) -> list[tuple[str, str]] | None:
    """As pieces of text, each with the shell variable that follows it; None if only a workflow can work it out."""
    pieces, start = [], 0
    for found in _PLAIN.finditer(value):
        if found["step"] and found["step"] not in run_steps:
            return None
        if found["step"]:
            name = output_variable(found["step"], found["output"])
        elif found["folder"]:
            name = found["folder"].upper().replace(".", "_")
        else:
            name = found["name"] or variable(found["axis"])
        pieces.append((value[start : found.start()], name))
        start = found.end()
    pieces.append((value[start:], ""))
    return None if any("${{" in piece for piece, _ in pieces) else pieces


def decisive(env: dict[str, str]) -> list[str]:
    """Of these variables from the workflow, those that must not be left empty elsewhere."""
    return [name for name, value in env.items() if _DECISIVE.search(str(value))]


def given_by_workflow(env: dict[str, str], run_steps: Collection[str] = ()) -> dict[str, str]:
    return {name: value for name, value in env.items() if split_value(value, run_steps) is None}
