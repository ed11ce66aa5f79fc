"""The jobs of a called workflow in their caller's terms: with its inputs, secrets, permissions and matrix."""

import json
import re
from typing import Any

from ci_gen.adopt.importer.conditions import condition_of, is_off, without_constants
from ci_gen.adopt.importer.context import EXPRESSION, KNOWN, PER_CHANGE, as_expression, folded, in_expressions, reads
from ci_gen.adopt.importer.evaluate import spelled
from ci_gen.adopt.importer.evaluate import value as evaluated
from ci_gen.adopt.importer.originals import present
from ci_gen.generate.expressions import literal
from ci_gen.runtime.core.manifest import digest
from ci_gen.spec.document import given, listed, typed
from ci_gen.spec.load import MAX_NAME
from ci_gen.spec.model import Data

Jobs = dict[str, Data]
_EMPTY = {"boolean": False, "number": 0}
_REFERENCE = (
    r"(?i)'[^']*'|(?<![\w.-])(?:(?P<context>inputs|secrets|needs|jobs)\.(?P<name>[\w-]+)"
    r"|(?P<whole>github\.job|inputs)(?![\w-]))"
)


class StaysACall(Exception):
    """The argument is the reason."""


class Callee:
    """One call of a workflow. `jobs` wait only for each other so far."""

    def __init__(self, name: str, caller: Data, workflow: Data) -> None:
        self._declared = present(present(workflow["on"]).get("workflow_call"))
        written = {str(inner): with_defaults(present(job), workflow) for inner, job in workflow["jobs"].items()}
        self._ids = {inner: _short(f"{name}-{inner}" if len(written) > 1 else name) for inner in written}
        self._inputs = self._arguments(_lower(caller.get("with")))
        self._secrets = None if caller.get("secrets") == "inherit" else _lower(caller.get("secrets"))
        self._check(caller, workflow, written)
        inherited = {key: level[key] for level in (caller, workflow) for key in level.keys() & {"permissions"}}
        if "strategy" in caller:
            inherited["strategy"] = caller["strategy"]
        lock = caller.get("concurrency") or self._filled(workflow.get("concurrency"))
        if lock and not reads(lock, PER_CHANGE):
            inherited["concurrency"] = lock
        self.jobs: Jobs = {}
        for inner, job in written.items():
            job = inherited | self._job(job, inner)
            if "name" in caller or "name" in job:
                job["name"] = f"{caller.get('name', name)} / {job.get('name', inner)}"
            self.jobs[self._ids[inner]] = job
        self.outputs = {key: self._filled(present(it).get("value")) for key, it in self._named("outputs").items()}
        # A job has one matrix, and its `if` cannot read it.
        self.can_take_matrix = not any(
            "strategy" in job or reads({"if": self._filled(condition_of(job), "if")}, "matrix")
            for job in written.values()
        )
        self._drop_idle_jobs()

    def _named(self, key: str) -> Data:
        return {str(name).lower(): value for name, value in given(self._declared.get(key)).items()}

    def _arguments(self, passed: Data) -> dict[str, str]:
        """By input, as an expression."""
        arguments = {}
        for name, declared in self._named("inputs").items():
            kind = present(declared).get("type")
            value = passed.get(name, present(declared).get("default", _EMPTY.get(str(kind), "")))
            is_text = kind not in _EMPTY or "${{" in str(value)
            arguments[name] = as_expression(spelled(typed(value))) if is_text else spelled(typed(value))
        return arguments

    def _check(self, caller: Data, workflow: Data, jobs: Jobs) -> None:
        require(not reads(jobs, r"needs(?!\.[\w-])"), "that workflow reads `needs` as a whole")
        if self._secrets is not None:
            require(not reads(jobs, r"secrets(?!\.[\w-])"), "that workflow reads `secrets` as a whole")
            require(
                not any(_sees_other_secrets(job, self._secrets) for job in jobs.values()),
                "its jobs would see other secrets",
            )
        locks = [level["concurrency"] for level in (caller, workflow) if "concurrency" in level]
        if any(not reads(lock, PER_CHANGE) for lock in locks):
            is_one_job = len(jobs) == 1 and not any(job.keys() & {"concurrency", "strategy"} for job in jobs.values())
            require(is_one_job and len(locks) == 1, "a concurrency group holds all of its jobs")

    def _filled(self, value: Any, key: str = "", job_id: str = "") -> Any:
        """A part of the called workflow, in its caller's terms."""

        def reference(found: re.Match[str]) -> str:
            if found["whole"]:
                return self._all_inputs() if found["whole"].lower() == "inputs" else literal(job_id)
            context, name = (found["context"] or "").lower(), (found["name"] or "").lower()
            if context == "inputs":
                return self._inputs.get(name, "null")
            if context == "secrets" and self._secrets is not None and name != "github_token":
                return as_expression(str(self._secrets.get(name, "")))
            if context in ("needs", "jobs"):
                return f"needs.{self._ids.get(found['name'], found['name'])}"
            return found[0]

        return folded(in_expressions(value, lambda text: re.sub(_REFERENCE, reference, text), key), key)

    def _all_inputs(self) -> str:
        """An expression for the object `inputs`."""
        names = given(self._declared.get("inputs"))
        members = ", ".join(f'"{name}": ${{{{ toJSON({self._inputs[name.lower()]}) }}}}' for name in names)
        return f"fromJSON({as_expression('{ ' + members + ' }')})"

    def _job(self, written: Data, job_id: str) -> Data:
        job = _with_constant_matrix(without_constants(self._filled(written, job_id=job_id)))
        job = {key: value for key, value in job.items() if value != "" or key not in ("container", "environment")}
        job["needs"] = [self._ids.get(need, need) for need in listed(written.get("needs"))]
        if "steps" in job:
            steps = [without_constants(present(step)) for step in job["steps"]]
            job["steps"] = [step for step in steps if not is_off(step) or "id" in step] or steps
        return job

    def _drop_idle_jobs(self) -> None:
        """Those that these inputs switch off, and that nothing names."""
        for name, job in reversed(list(self.jobs.items())):
            is_named = any(name in other["needs"] for other in self.jobs.values()) or name in json.dumps(self.outputs)
            if is_off(job) and not is_named and len(self.jobs) > 1:
                del self.jobs[name]


def _short(job_id: str) -> str:
    return job_id if len(job_id) <= MAX_NAME else f"{job_id[: MAX_NAME - 7]}-{digest(job_id.encode())[:6]}"


def _sees_other_secrets(job: Data, passed: Data) -> bool:
    """Its environment's secrets win over those of the call, so a name can stay only if it was passed as itself."""
    same = [name for name, value in passed.items() if as_expression(str(value)).lower() == f"secrets.{name}"]
    others = rf"secrets(?!\.({'|'.join(['github_token', *same])})(?![\w-]))"
    return job.get("secrets") == "inherit" or ("environment" in job and reads(job, others))


def _with_constant_matrix(job: Data) -> Data:
    """With the lists that the inputs give a matrix written out, so that the suite can hold its cells."""

    def written_out(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: written_out(item) for key, item in part.items()}
        found = EXPRESSION.fullmatch(part.strip()) if isinstance(part, str) else None
        result = evaluated(found[1], KNOWN) if found else None
        return result if isinstance(result, dict | list) and "${{" not in json.dumps(result) else part

    strategy = present(job.get("strategy"))
    return job | {"strategy": strategy | {"matrix": written_out(strategy["matrix"])}} if "matrix" in strategy else job


def with_defaults(job: Data, workflow: Data) -> Data:
    """With its workflow's `env` and `defaults`. A called workflow's jobs get none of its caller's."""
    if "uses" in job:
        return job
    env = (workflow.get("env") or {}) | job.get("env", {})
    outer, own = (present(present(level.get("defaults")).get("run")) for level in (workflow, job))
    return job | ({"env": env} if env else {}) | ({"defaults": {"run": outer | own}} if outer or own else {})


def _lower(mapping: Any) -> Data:
    return {str(key).lower(): value for key, value in present(mapping).items()}


def require(holds: object, why: str) -> None:
    if not holds:
        raise StaysACall(why)
