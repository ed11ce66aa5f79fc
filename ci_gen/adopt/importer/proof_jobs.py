"""Compare each original job with the generated one and, where it became a script, with the script's steps."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ci_gen.adopt.importer.context import condition, moved, spelled
from ci_gen.adopt.importer.convert import Imported
from ci_gen.adopt.importer.github import as_list, combinations
from ci_gen.adopt.importer.scripts import NO_PIPEFAIL, UNLESS_CANCELLED, NotAScript, first_line, holds, may_pipe
from ci_gen.generate.jobs import NONE_FAILED
from ci_gen.generate.names import FINISH, START
from ci_gen.runtime.core.cells import Cell, flatten, meets, variable
from ci_gen.spec.document import typed
from ci_gen.spec.model import Component, Data, Step, Suite, slug

_PLANNED = re.compile(
    r"^\(?fromJSON\(inputs\.plan \|\| '\{\}'\)\.[\w-]+ \|\| !inputs\.plan"
    r"( && contains\(.*?, inputs\.suite\))?\)?( && |$)"
)
_EVERY_CELL = re.compile(r"(?s)\$\{\{ inputs\.plan && \S+ \|\| fromJSON\('(.*)'\) \}\}")
_ON_EVENTS = re.compile(r"^\(?github\.event_name == '\w+'( \|\| github\.event_name == '\w+')*\)?( && |$)")
SHOWN = 100


def compare_jobs(entry: Imported, old: Data, new: Data, component: Component) -> Iterator[str]:
    single = len(old["jobs"]) == 1 == len(component.suites)
    suites = {suite.name: suite for suite in component.suites}
    for job_id, written in old["jobs"].items():
        suite = component.suites[0] if single else suites.get(job_id)
        if not suite or slug(suite.name) not in new["jobs"]:
            yield f"no suite stands for the job {job_id}"
            continue
        before = _effective(written, old)
        before = moved(before, entry.workflow.title, job_id, entry.artifact_prefix)
        after = _effective(new["jobs"][slug(suite.name)], new)
        before["if"], after["if"] = _conditions(before, after, old, "workflow_call" not in new["on"])
        _drop_additions(before, after, suite, old)
        differences = [] if suite.native else list(_compare_script(before, after, suite))
        for what in [*_differences(_comparable(before, suite), _comparable(after, suite), ""), *differences]:
            yield f"job {job_id}: {what}"
    yield from (f"the suite {name} is new" for name in suites if not single and name not in old["jobs"])


def _effective(job: Data, workflow: Data) -> Data:
    """With what it inherits, and GitHub's defaults."""
    job = _present(job)
    inherited = {key: workflow[key] for key in ("permissions", "cache-mode") if workflow.get(key) is not None}
    if "uses" not in job:
        run = [_present((level.get("defaults") or {}).get("run")) for level in (workflow, job)]
        job |= {"env": (workflow.get("env") or {}) | job.get("env", {}), "defaults": run[0] | run[1]}
        inherited["timeout-minutes"] = 360
    return inherited | job


def _present(mapping: Any) -> Data:
    return {key: value for key, value in (mapping or {}).items() if value is not None}


def _drop_additions(before: Data, after: Data, suite: Suite, old: Data) -> None:
    """Take out what the generator adds to every job, and what import reports as changed."""
    if "name" not in before and after.get("name") == suite.slug:
        del after["name"]
    after["outputs"] = {name: value for name, value in after.get("outputs", {}).items() if name != "ci-ran"}
    before.setdefault("outputs", {})
    if "permissions" not in before:
        after.pop("permissions", None)
    elif not suite.native and isinstance(before["permissions"], dict):
        before["permissions"] = {"contents": "read"} | before["permissions"]
    if "concurrency" in after and "concurrency" in old and "concurrency" not in before:
        before["concurrency"] = moved({"group": old["concurrency"]}, str(old.get("name")), "", "")["group"]
    minutes = suite.stages[0].timeout_minutes
    if not suite.native and after["timeout-minutes"] >= minutes:  # the runtime holds a script to its limit
        after["timeout-minutes"] = minutes
    if every_cell := _EVERY_CELL.fullmatch(str(after.get("strategy", {}).get("matrix"))):
        after["strategy"] = after["strategy"] | {"matrix": json.loads(every_cell[1].replace("''", "'"))}


def _conditions(written: Data, generated: Data, old: Data, standalone: bool) -> tuple[str, str]:
    """What each tests, besides whether the job was selected."""
    wanted, found = (_condition(job) for job in (written, generated))
    if found != wanted:
        # This is `success()` too, as long as nothing that the job waits for can be skipped.
        lenient = found.startswith(NONE_FAILED)
        found = found.removeprefix(NONE_FAILED).removeprefix(" && ")
        found = (_ON_EVENTS if standalone else _PLANNED).sub("", found) or "success()"
        if lenient and _may_be_skipped(as_list(written.get("needs")), old["jobs"]):
            found = NONE_FAILED
    return wanted, wanted if found == f"({wanted})" else found


def _condition(job: Data) -> str:
    return condition(spelled(job.get("if"))) or "success()"


def _may_be_skipped(names: list[str], jobs: Data) -> bool:
    for name in names:
        names += [need for need in as_list(jobs[name].get("needs")) if need not in names]
    return any(_condition(jobs[name]) != "success()" for name in names)


def _comparable(job: Data, suite: Suite) -> Data:
    result = {key: value for key, value in job.items() if suite.native or key not in ("steps", "env", "defaults")}
    result["timeout-minutes"] = spelled(job.get("timeout-minutes"))
    result["needs"] = sorted(as_list(job.get("needs")))
    labels = as_list(job.get("runs-on"))
    if all(isinstance(label, str) and "${{" not in label for label in labels):
        result["runs-on"] = sorted({label.lower() for label in labels})
    strategy = _present(result.pop("strategy", None))
    cells = _cells(strategy.pop("matrix", {}), suite)
    fail_fast = strategy.pop("fail-fast", True)
    return (
        result
        | strategy
        | {"matrix": cells, "fail-fast": fail_fast if len(cells) > 1 or "as written" in cells else None}
    )


def _cells(matrix: Any, suite: Suite) -> Data:
    """Each cell by its name; the matrix itself if only GitHub can expand it."""
    if "matrix" in suite.environment.github.get("strategy", ()) or "${{" in json.dumps(matrix):
        return {"as written": matrix}
    cells = combinations(matrix)
    if suite.native:  # where 1 and "1" differ
        cells = [{axis: json.dumps(value, sort_keys=True) for axis, value in cell.items()} for cell in cells]
    names = [" ".join(f"{axis}={spelled(value)}" for axis, value in sorted(cell.items())) for cell in cells]
    return {name: "a cell" if names.count(name) == 1 else "several cells" for name in names}


def _compare_script(before: Data, after: Data, suite: Suite) -> Iterator[str]:
    """Cell by cell, what runs with which variables, once the matrix values are filled in on both sides."""
    found: dict[str, None] = {}
    originals = [_present(step) for step in before.get("steps", ())]
    actions = [step for step in after["steps"] if step.get("uses") not in (None, f"./{START}", f"./{FINISH}")]
    actions = [{k: v for k, v in step.items() if k != "id" or not v.startswith("ci-step-")} for step in actions]
    if len(actions) != sum(bool(step.action) for step in suite.steps):
        yield "ci-gen adds an action of its own"
        return
    for cell in suite.matrix.cells:
        old = list(filter(None, (_original_step(step, before, cell) for step in originals)))
        remaining = (action | {"env": _spelled(after["env"] | action.get("env", {}))} for action in actions)
        running = (step for step in suite.steps if step.action or not step.when or meets(cell, step.when))
        new = [next(remaining) if step.action else _scripted_step(step, suite, cell) for step in running]
        found |= dict.fromkeys(_differences(old, new, "steps"))
    yield from found
    if suite.environment.modules or suite.environment.setup:
        yield "its steps newly start with `modules` or `setup`"


def _scripted_step(step: Step, suite: Suite, cell: Cell) -> Data:
    run = _filled(step.run.removeprefix(NO_PIPEFAIL), cell)
    return {
        "name": _filled(step.name, cell)
        if step.name != first_line(step.run.removeprefix(NO_PIPEFAIL))
        else first_line(run),
        "run": run,
        "pipefail": may_pipe(run) and not step.run.startswith(NO_PIPEFAIL),
        "shell": "bash",
        "always": step.always,
        "env": suite.environment.env | step.env,
        "working-directory": step.working_directory or None,
        "timeout-minutes": step.timeout_minutes,
    }


def _original_step(step: Data, job: Data, cell: Cell) -> Data | None:
    env = _spelled(job["env"] | step.get("env", {}))
    if "uses" in step:
        return step | {"env": env}
    step = dict(job["defaults"]) | step
    test = condition(spelled(step.pop("if", ""))) or ""
    if test and test not in UNLESS_CANCELLED:
        try:
            if not holds(test, cell):
                return None
        except NotAScript:
            step["if"] = test

    def pasted(text: Any) -> str:
        return re.sub(
            r"\$\{\{\s*matrix\.([\w-]+)\s*\}\}", lambda found: spelled(typed(cell.get(found[1]))), spelled(text)
        )

    run = pasted(step["run"])
    defaults = {"shell": "bash", "working-directory": None, "timeout-minutes": None}
    name = pasted(step["name"]) if "name" in step else first_line(run)
    shown = {
        "name": name,
        "run": run,
        "pipefail": may_pipe(run) and "shell" in step,
        "always": test in UNLESS_CANCELLED,
    }
    return defaults | step | shown | {"env": env}


def _filled(text: str, cell: Cell) -> str:
    values = {variable(axis): value for axis, value in flatten(cell).items()}
    return re.sub(r"\$\{(MATRIX_\w+)-?\}|\$(MATRIX_\w+)", lambda found: values.get(found[1] or found[2], ""), text)


def _spelled(env: Data) -> dict[str, str]:
    return {name: spelled(value) for name, value in env.items()}


def _differences(before: Any, after: Any, where: str) -> Iterator[str]:
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for number, pair in enumerate(zip(before, after, strict=True), 1):
            yield from _differences(*pair, f"{where}[{number}]")
    elif isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from _differences(before.get(key), after.get(key), f"{where}.{key}".lstrip("."))
    elif before != after or isinstance(before, bool) != isinstance(after, bool):
        if isinstance(before, list) and isinstance(after, list) and where == "steps":
            yield f"it had {len(before)} steps, and has {len(after)}"
        else:
            yield f"{where} was {_brief(before, after)}, and is {_brief(after, before)}"


def _brief(value: Any, other: Any) -> str:
    """The value, from shortly before where it differs from the other."""
    text, rest = ("absent" if item is None else json.dumps(item, ensure_ascii=False) for item in (value, other))
    same = next((n for n, (a, b) in enumerate(zip(text, rest, strict=False)) if a != b), min(len(text), len(rest)))
    start = max(0, same - SHOWN // 2) if len(text) > SHOWN else 0
    return "..." * bool(start) + text[start : start + SHOWN] + "..." * (len(text) > start + SHOWN)
