"""Write out a local composite action's steps, for a job that has no commands of its own."""

import json
import re
from collections.abc import Callable

from ci_gen.adopt.importer import runners
from ci_gen.adopt.importer.calls import as_expression, present, without_constants
from ci_gen.adopt.importer.context import NO_INPUTS, folded, in_expressions, reads
from ci_gen.adopt.importer.evaluate import spelled
from ci_gen.adopt.importer.originals import is_action
from ci_gen.generate.expressions import literal
from ci_gen.spec.document import typed
from ci_gen.spec.model import Data

Reader = Callable[[str], object]  # the action in a folder of the repository, or None
_REFERENCE = r"(?i)'[^']*'|(?<![\w.-])(?:inputs\.([\w-]+)|(github\.action_path)\b)"


def written_out(workflow: Data, read: Reader) -> Data:
    jobs = {}
    for name, written in workflow["jobs"].items():
        job = present(written)
        steps = [present(step) for step in job.get("steps", ())]
        if _is_wanted(job, steps) and "working-directory" not in json.dumps(
            [workflow.get("defaults"), job.get("defaults")]
        ):
            steps = [inner for step in steps for inner in _steps_of(step, read)]
            ids = [step["id"] for step in steps if "id" in step]
            if len(set(ids)) == len(ids) and any("run" in step for step in steps):
                written = job | {"steps": steps}
        jobs[name] = written
    return workflow | {"jobs": jobs}


def _is_wanted(job: Data, steps: list[Data]) -> bool:
    """It runs on the project's own runners, and finds the actions as this commit has them."""
    checkouts = [present(step.get("with")) for step in steps if is_action(step, "actions/checkout")]
    is_plain = len(checkouts) == 1 and not checkouts[0].keys() & {"path", "repository"}
    is_plain = is_plain and (not checkouts[0].get("ref") or reads(checkouts[0]["ref"], "github"))
    labels = runners.labels({"runs-on": job.get("runs-on")}, [])
    return is_plain and not any("run" in step for step in steps) and runners.is_own(labels)


def _steps_of(call: Data, read: Reader) -> list[Data]:
    """The call itself, unless its action's steps would do the same in its place."""
    folder = str(call.get("uses"))
    is_simple = folder.startswith("./") and call.keys() <= {"name", "uses", "with", "env"}
    action = present(read(folder)) if is_simple else {}
    steps = present(action.get("runs")).get("steps")
    if not isinstance(steps, list) or not all(isinstance(step, dict) for step in steps):
        return [call]
    if reads(steps, r"inputs(?!\.)|github\.action(_ref|_repository|_status)?") or "GITHUB_ACTION_" in json.dumps(steps):
        return [call]
    assigned = "|".join(re.findall(r'(\w+)(?:=|<<|": "(?!\$\{\{ inputs))', json.dumps(steps)))
    changing = "hashFiles|env" if any("uses" in step for step in steps) else rf"hashFiles|env\.({assigned})"
    if reads([call.get("with"), call.get("env")], changing):  # they were worked out before the first step
        return [call]
    values = {name: present(declared).get("default") for name, declared in present(action.get("inputs")).items()}
    inputs = {name.lower(): _as_text(value) for name, value in (values | present(call.get("with"))).items()}

    def reference(found: re.Match[str]) -> str:
        if found[2]:
            return f"format('{{0}}/{{1}}', github.workspace, {literal(folder.removeprefix('./').rstrip('/'))})"
        return inputs.get(found[1].lower(), "''") if found[1] else found[0]

    result = []
    for step in folded(in_expressions(steps, lambda text: re.sub(_REFERENCE, reference, text))):
        step = without_constants(present(step))
        if env := present(call.get("env")) | present(step.get("env")):
            step["env"] = env
        if step.get("if") != NO_INPUTS or "id" in step:
            result.append(step)
    return result


def _as_text(value: object) -> str:
    """An action's inputs are text, whatever it is given."""
    expression = as_expression(spelled(typed(value)))
    return expression if expression.startswith(("'", "format(", "secrets.")) else f"format('{{0}}', {expression})"
