"""Write out a local composite action's steps, for a job that has no commands of its own after its checkout."""

import json
import re
from collections.abc import Callable
from typing import Any

from ci_gen.adopt.importer import runners
from ci_gen.adopt.importer.conditions import both, condition_of, is_off, without_constants
from ci_gen.adopt.importer.context import as_expression, folded, in_expressions, reads
from ci_gen.adopt.importer.evaluate import has_status, spelled
from ci_gen.adopt.importer.originals import is_action, present
from ci_gen.generate.expressions import literal
from ci_gen.spec.document import typed
from ci_gen.spec.model import Data

Reader = Callable[[str], object]  # the action in a folder of the repository, or None
_OF_THE_ACTION = r"(inputs|steps)(?!\.)|github\.action(_ref|_repository|_status)?"
_REFERENCE = (
    r"(?i)'[^']*'|(?<![\w.-])(?:inputs\.(?P<input>[\w-]+)|steps\.(?P<step>[\w-]+)|(?P<folder>github\.action_path)\b)"
)


def written_out(workflow: Data, read: Reader) -> Data:
    jobs = dict(workflow["jobs"])
    for name, written in workflow["jobs"].items():
        job = present(written)
        defaults = json.dumps([workflow.get("defaults"), job.get("defaults")])  # which an action's steps do not take
        if _is_wanted(job) and "working-directory" not in defaults:
            for from_end in range(len(job["steps"]), 0, -1):  # the steps before it may have become more
                job = _with_action(job, len(job["steps"]) - from_end, read)
            if _has_commands(job):
                jobs[name] = job
    return workflow | {"jobs": jobs}


def _is_wanted(job: Data) -> bool:
    """It runs on the project's own runners, and finds the actions as this commit has them."""
    checkouts = [present(step.get("with")) for step in job.get("steps", ()) if is_action(step, "actions/checkout")]
    if len(checkouts) != 1 or checkouts[0].keys() & {"path", "repository"}:
        return False
    is_this_commit = not checkouts[0].get("ref") or reads(checkouts[0]["ref"], "github")
    labels = runners.labels({"runs-on": job.get("runs-on")}, [])
    return is_this_commit and not _has_commands(job) and runners.is_own(labels)


def _has_commands(job: Data) -> bool:
    checkout = next(place for place, step in enumerate(job["steps"]) if is_action(step, "actions/checkout"))
    return any("run" in step for step in job["steps"][checkout:])


def _with_action(job: Data, place: int, read: Reader) -> Data:
    """The job with this step's action written out, if its steps would do the same there."""
    call = present(job["steps"][place])
    folder = str(call.get("uses"))
    action = present(read(folder)) if folder.startswith("./") else {}
    steps = present(action.get("runs")).get("steps")
    if not isinstance(steps, list) or not all(isinstance(step, dict) for step in steps) or not _fits(job, call, steps):
        return job
    filled = _filler(call, action, _free_ids(steps, job))
    result = []
    for step in map(present, filled(steps)):
        step = without_constants(step)
        if env := present(call.get("env")) | present(step.get("env")):
            step["env"] = env
        if not is_off(step) or "id" in step:
            test = both(condition_of(call), condition_of(step))
            result.append(step | {"if": test} if test else step)
    job = job | {"steps": [*job["steps"][:place], *result, *job["steps"][place + 1 :]]}
    outputs = {name.lower(): present(it).get("value") for name, it in present(action.get("outputs")).items()}

    def output(found: re.Match[str]) -> str:
        return _as_text(filled(outputs.get(found[1].lower()))) if found[1] else found[0]

    of_the_call = rf"'[^']*'|\bsteps\.{re.escape(str(call.get('id')))}\.outputs\.([\w-]+)"
    rewired: Data = in_expressions(job, lambda text: re.sub(of_the_call, output, text))
    return rewired


def _fits(job: Data, call: Data, steps: list[Data]) -> bool:
    text, test = json.dumps(steps), condition_of(call)
    if not call.keys() <= {"name", "uses", "with", "env", "id", "if"}:
        return False
    if reads(job, rf"steps(?!\.)|steps\.{re.escape(str(call.get('id')))}(?![\w-]|\.outputs\.)"):
        return False
    if reads(steps, _OF_THE_ACTION) or re.search(r"GITHUB_ACTION_(PATH|REF|REPOSITORY)\b", text):
        return False
    if any("${{" in str(step.get("shell")) for step in steps):  # a workflow's step cannot have that
        return False
    # GitHub judges the call once. Repeated on each step, the condition must say the same every time.
    is_steady = not has_status(test) or len(steps) == 1
    if test and (not is_steady or any(has_status(condition_of(step)) for step in steps)):
        return False
    assigned = "|".join(re.findall(r'(\w+)(?:=|<<|": "(?!\$\{\{ inputs))', text))
    changing = "hashFiles|env" if any("uses" in step for step in steps) else rf"hashFiles|env\.({assigned})"
    return not reads([call.get("with"), call.get("env"), {"if": test}], changing)


def _free_ids(steps: list[Data], job: Data) -> dict[str, str]:
    """By the id of an action's step, one that the job does not use yet."""
    taken, ids = {str(step.get("id")).lower() for step in job["steps"]}, {}
    for old in (str(step["id"]) for step in steps if "id" in step):
        ids[old], number = old, 1
        while ids[old].lower() in taken:
            number += 1
            ids[old] = f"{old}-{number}"
        taken.add(ids[old].lower())
    return ids


def _filler(call: Data, action: Data, ids: dict[str, str]) -> Callable[[Any], Any]:
    """What puts the action's steps, or an output's value, in the job's terms."""
    values = {name: present(declared).get("default") for name, declared in present(action.get("inputs")).items()}
    inputs = {name.lower(): _as_text(value) for name, value in (values | present(call.get("with"))).items()}
    folder = str(call["uses"]).removeprefix("./").rstrip("/")

    def reference(found: re.Match[str]) -> str:
        if found["folder"]:
            return f"format('{{0}}/{{1}}', github.workspace, {literal(folder)})"
        if found["step"]:
            return f"steps.{ids.get(found['step'], found['step'])}"
        return inputs.get(found["input"].lower(), "''") if found["input"] else found[0]

    def filled(part: Any) -> Any:
        if isinstance(part, list):
            part = [step | {"id": ids[str(step["id"])]} if "id" in step else step for step in part]
        return folded(in_expressions(part, lambda text: re.sub(_REFERENCE, reference, text)))

    return filled


def _as_text(value: object) -> str:
    """An action's inputs and outputs are text, whatever they are given."""
    expression = as_expression(spelled(typed(value)))
    is_text = expression.startswith(("'", "format(", "secrets.")) or re.fullmatch(r"steps\.[\w.-]+", expression)
    return expression if is_text else f"format('{{0}}', {expression})"
