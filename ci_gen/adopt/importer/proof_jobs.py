"""Compare each original job with the generated one and, where it became a script, with the script's steps."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any

from ci_gen.adopt.importer import holds, sharing
from ci_gen.adopt.importer.conditions import condition_of
from ci_gen.adopt.importer.context import moved, without_logs
from ci_gen.adopt.importer.convert import Imported
from ci_gen.adopt.importer.evaluate import spelled, terms
from ci_gen.adopt.importer.github import as_list, combinations
from ci_gen.adopt.importer.originals import present
from ci_gen.adopt.importer.proof_steps import scripted_steps
from ci_gen.generate.jobs import NONE_FAILED
from ci_gen.runtime.select.plan import RELEASE_LABEL
from ci_gen.spec.model import Data, Project, Suite, slug

_PLANNED = re.compile(
    r"^\(?fromJSON\(inputs\.plan \|\| '\{\}'\)\.[\w-]+ \|\| !inputs\.plan"
    r"( && contains\(.*?, inputs\.suite\))?\)?( && |$)"
)
_EVERY_CELL = re.compile(r"(?s)\$\{\{ inputs\.plan && \S+ \|\| fromJSON\('(.*)'\) \}\}")
_ON_EVENTS = re.compile(r"^\(?github\.event_name == '\w+'( \|\| github\.event_name == '\w+')*\)?( && |$)")
SHOWN = 100


def compare_jobs(entry: Imported, old: Data, new: Data, project: Project) -> Iterator[str]:
    component = project.components[entry.component]
    single = len(old["jobs"]) == 1 == len(component.suites)
    suites = {suite.name: suite for suite in component.suites}
    for job_id, written in old["jobs"].items():
        suite = component.suites[0] if single else suites.get(job_id)
        if not suite or slug(suite.name) not in new["jobs"]:
            yield f"no suite stands for the job {job_id}"
            continue
        before = _effective(written, old)
        before = moved(before, entry.workflow.title, job_id, entry.artifact_prefix)
        before = without_logs(before, sharing.all_but_logs(component.name) if project.standalone else "")
        after = _effective(new["jobs"][slug(suite.name)], new)
        if hold := suite.stages[0].host.hold:
            parts, label = terms(_condition(before)), project.label_prefix + RELEASE_LABEL
            rest = [part for part in parts if not holds.means(part, hold, entry.triggers.events, label)]
            before["if"] = " && ".join(rest)
            if rest == parts:
                yield f"job {job_id}: it is newly held"
        before["if"], after["if"] = _conditions(before, after, old, "workflow_call" not in new["on"])
        _drop_additions(before, after, suite, old)
        pairs = [] if suite.native else scripted_steps(before, after, suite)
        differences = dict.fromkeys(what for pair in pairs for what in _differences(*pair, "steps"))
        if suite.environment.modules or suite.environment.setup:
            differences["its steps newly start with `modules` or `setup`"] = None
        for what in [*_differences(_comparable(before, suite), _comparable(after, suite), ""), *differences]:
            yield f"job {job_id}: {what}"
    yield from (f"the suite {name} is new" for name in suites if not single and name not in old["jobs"])


def _effective(job: Data, workflow: Data) -> Data:
    """With what it inherits, and GitHub's defaults."""
    job = present(job)
    inherited = {key: workflow[key] for key in ("permissions", "cache-mode") if workflow.get(key) is not None}
    if "uses" not in job:
        run = [present((level.get("defaults") or {}).get("run")) for level in (workflow, job)]
        job |= {"env": (workflow.get("env") or {}) | job.get("env", {}), "defaults": run[0] | run[1]}
        inherited["timeout-minutes"] = 360
    return inherited | job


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
    if not suite.native and "timeout-minutes" not in suite.environment.github:  # the runtime holds it to its limit
        after["timeout-minutes"] = min(minutes, after["timeout-minutes"])
    if suite.environment.image and "container" in before:
        container = before["container"] if isinstance(before["container"], dict) else {"image": before["container"]}
        before["env"] = (container.get("env") or {}) | before["env"]
        options = shlex.split(str(container.get("options", "")).replace("--gpus=", "--gpus "))
        options += [f"--volume={volume}" for volume in as_list(container.get("volumes"))]
        options += [f"--publish={port}" for port in as_list(container.get("ports"))]
        before["container"] = {"image": container["image"], "options": sorted(options)}
    if suite.environment.image:
        options = [
            *suite.environment.container_options,
            *(["--gpus", "all"] if suite.stages[0].resources.all_gpus else []),
        ]
        after["container"] = {"image": suite.environment.image, "options": sorted(options)}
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
    return condition_of(job) or "success()"


def _may_be_skipped(names: list[str], jobs: Data) -> bool:
    for name in names:
        names += [need for need in as_list(jobs[name].get("needs")) if need not in names]
    return any(_condition(jobs[name]) != "success()" for name in names)


def _comparable(job: Data, suite: Suite) -> Data:
    result = {key: value for key, value in job.items() if suite.native or key not in ("steps", "env", "defaults")}
    result["timeout-minutes"] = re.sub(r"^\$\{\{ *(\d+) *\}\}$", r"\1", spelled(job.get("timeout-minutes")))
    result["needs"] = sorted(as_list(job.get("needs")))
    labels = as_list(job.get("runs-on"))
    if all(isinstance(label, str) and "${{" not in label for label in labels):
        result["runs-on"] = sorted({label.lower() for label in labels})
    strategy = present(result.pop("strategy", None))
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
    names = [" ".join(f"{axis}={_as_text(value)}" for axis, value in sorted(cell.items())) for cell in cells]
    return {name: "a cell" if names.count(name) == 1 else "several cells" for name in names}


def _as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_text(item) for key, item in value.items()}
    return list(map(_as_text, value)) if isinstance(value, list) else spelled(value)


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
    opening = "..." if start else ""
    closing = "..." if len(text) > start + SHOWN else ""
    return opening + text[start : start + SHOWN] + closing
