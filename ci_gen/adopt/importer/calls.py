"""Put the jobs of a local called workflow in place of the job that calls it, wherever that changes nothing."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from ci_gen.adopt.importer.context import (
    EXPRESSION,
    NO_INPUTS,
    PER_CHANGE,
    condition,
    folded,
    in_expressions,
    reads,
    upstream,
)
from ci_gen.adopt.importer.evaluate import has_status, spelled, terms, truth, with_statuses
from ci_gen.generate.expressions import literal
from ci_gen.generate.names import WORKFLOWS
from ci_gen.spec.document import given, listed, typed
from ci_gen.spec.model import Data

Jobs = dict[str, Data]
Reader = Callable[[str], Data | None]  # a workflow by its file's name
_EMPTY = {"boolean": False, "number": 0}
_REFERENCE = r"(?i)'[^']*'|(?<![\w.-])(?:(inputs|secrets|needs|jobs)\.([\w-]+)|github\.job(?![\w-]))"
_AXIS = r"'[^']*'|(?<![\w.-])matrix\.([\w-]+)"


class _Apart(Exception):
    """The call must stay a call. The argument is the reason."""


def inlined(workflow: Data, read: Reader, callers: tuple[str, ...] = ()) -> tuple[Data, dict[str, str], list[str]]:
    """The workflow; by job, why a local call stays one; and the files whose jobs were taken in."""
    dotted = in_expressions(workflow["jobs"], lambda text: re.sub(r"\b(needs|inputs)\['([\w-]+)'\]", r"\1.\2", text))
    jobs = {str(name): _without_a_single_cell(present(job)) for name, job in dotted.items()}
    calls, apart, files = {}, {}, []
    for name, job in jobs.items():
        file = str(job.get("uses")).removeprefix(f"./{WORKFLOWS}/")
        if file not in callers and "uses" in job and (callee := read(file)):
            callee, _, deeper = inlined(callee, read, (*callers, file))
            try:
                calls[name] = _Call(name, jobs, callee)
                files += [file, *deeper]
            except _Apart as why:
                apart[name] = f"it calls a workflow, and {why}"
    ids = [inner.lower() for name in jobs for inner in (calls[name].jobs if name in calls else [name])]
    if not calls or len(set(ids)) < len(ids):
        return workflow, apart, []
    # A call succeeds even if some of its jobs are skipped, so what comes after it must say what it waits for.
    partial = {name for name, call in calls.items() if call.may_skip_some}
    result: Jobs = {}
    for name, job in jobs.items():
        if partial.intersection(earlier := upstream(jobs, name)):
            job = job | {"if": _explicit(_test(job), earlier), "needs": earlier}
        result |= calls[name].placed(job, earlier) if name in calls else {name: _with_defaults(job, workflow)}
    result = {name: _rewired(job, calls) for name, job in result.items()}
    rest = {key: value for key, value in workflow.items() if key not in ("env", "defaults")}
    return rest | {"on": _outputs_rewired(workflow["on"], calls), "jobs": result}, apart, files


def _without_a_single_cell(job: Data) -> Data:
    """A matrix of one cell repeats nothing, so its values can be written into the call."""
    matrix = typed(present(job.get("strategy")).get("matrix"))
    if not str(job.get("uses")).startswith("./") or not isinstance(matrix, dict):
        return job
    cell = {axis: values[0] for axis, values in matrix.items() if isinstance(values, list) and len(values) == 1}
    if cell.keys() != matrix.keys() or not all(isinstance(value, str) for value in cell.values()):
        return job

    def reference(found: re.Match[str]) -> str:
        return as_expression(cell[found[1]]) if found[1] in cell else found[0]

    rest = {key: value for key, value in job.items() if key != "strategy"}
    filled: Data = folded(in_expressions(rest, lambda text: re.sub(_AXIS, reference, text)))
    return job if reads(filled, "matrix|strategy") else filled


class _Call:
    def __init__(self, name: str, siblings: Jobs, callee: Data) -> None:
        caller = siblings[name]
        self._declared = present(present(callee["on"]).get("workflow_call"))
        written = {str(inner): _with_defaults(present(job), callee) for inner, job in callee["jobs"].items()}
        self._ids = {inner: f"{name}-{inner}" if len(written) > 1 else name for inner in written}
        self._inputs = self._arguments(present(caller.get("with")))
        self._secrets = None if caller.get("secrets") == "inherit" else _lower(caller.get("secrets"))
        self._check(caller, callee, written)
        lock = caller.get("concurrency") or self._filled(callee.get("concurrency"))
        self.jobs: Jobs = {}
        for inner, job in written.items():
            inherited = {key: level[key] for level in (caller, callee) for key in level.keys() & {"permissions"}}
            inherited |= {key: caller[key] for key in caller.keys() & {"strategy"}}
            inherited |= {"concurrency": lock} if lock and not reads(lock, PER_CHANGE) else {}
            job = inherited | self._job(job, inner)
            if "name" in caller or "name" in job:
                job["name"] = f"{caller.get('name', name)} / {job.get('name', inner)}"
            self.jobs[self._ids[inner]] = job
        self._outputs = {key: self._filled(present(it).get("value")) for key, it in self._named("outputs").items()}
        self._drop_idle_jobs()
        self.may_skip_some = len(self.jobs) > 1 and any("if" in job for job in self.jobs.values())
        _require(
            not (self.may_skip_some and re.search(r"needs\.\*|\(\s*needs\s*\)", json.dumps(siblings)))
            and not re.search(
                rf"needs\s*\[|needs\.{re.escape(name)}(?![\w-]|\.result|\.outputs\.)", json.dumps(siblings)
            ),
            "another job reads its result as a whole",
        )

    def _named(self, key: str) -> Data:
        return {str(name).lower(): value for name, value in given(self._declared.get(key)).items()}

    def _arguments(self, passed: Data) -> dict[str, str]:
        """By input, as an expression."""
        arguments = {}
        for name, declared in self._named("inputs").items():
            kind = present(declared).get("type")
            value = _lower(passed).get(name, present(declared).get("default", _EMPTY.get(str(kind), "")))
            is_text = kind not in _EMPTY or "${{" in str(value)
            arguments[name] = as_expression(spelled(typed(value))) if is_text else spelled(typed(value))
        return arguments

    def _check(self, caller: Data, callee: Data, jobs: Jobs) -> None:
        whole = r"(inputs|needs)(?!\.[\w-])" + ("" if self._secrets is None else r"|secrets(?!\.[\w-])")
        _require(not reads(jobs, whole), "that workflow reads `inputs`, `needs` or `secrets` as a whole")
        own_secrets = any(
            job.get("secrets") == "inherit" or ("environment" in job and reads(job, r"secrets(?!\.GITHUB_TOKEN)"))
            for job in jobs.values()
        )
        _require(self._secrets is None or not own_secrets, "its jobs would see other secrets")
        locks = [level["concurrency"] for level in (caller, callee) if "concurrency" in level]
        if any(not reads(lock, PER_CHANGE) for lock in locks):
            is_one = len(jobs) == len(locks) == 1 and not any(
                j.keys() & {"concurrency", "strategy"} for j in jobs.values()
            )
            _require(is_one, "a concurrency group holds all of its jobs")
        if "strategy" in caller:
            is_apart = len(jobs) == 1 or typed(present(caller["strategy"]).get("fail-fast")) is False
            is_flat = not any(job.keys() & {"strategy", "needs"} for job in jobs.values())
            tests = [{"if": self._filled(_test(job), "if")} for job in jobs.values()]
            _require(is_apart and is_flat and not reads(tests, "matrix"), "its matrix repeats that workflow as a whole")

    def _filled(self, value: Any, key: str = "", job_id: str = "") -> Any:
        """A part of the called workflow, in its caller's terms."""

        def reference(found: re.Match[str]) -> str:
            context, name = (found[1] or "").lower(), (found[2] or "").lower()
            if context == "inputs":
                return self._inputs.get(name, "null")
            if context == "secrets" and self._secrets is not None and name != "github_token":
                return as_expression(str(self._secrets.get(name, "")))
            if context in ("needs", "jobs"):
                return f"needs.{self._ids.get(found[2], found[2])}"
            return literal(job_id) if found[0].lower() == "github.job" else found[0]

        return folded(in_expressions(value, lambda text: re.sub(_REFERENCE, reference, text), key), key)

    def _job(self, written: Data, job_id: str) -> Data:
        job: Data = without_constants(self._filled(written, job_id=job_id))
        job = {key: value for key, value in job.items() if value != "" or key not in ("container", "environment")}
        job["needs"] = [self._ids.get(need, need) for need in listed(written.get("needs"))]
        if "steps" in job:
            steps = [without_constants(present(step)) for step in job["steps"]]
            job["steps"] = [step for step in steps if step.get("if") != NO_INPUTS or "id" in step] or steps
        return job

    def _drop_idle_jobs(self) -> None:
        """Those that these inputs switch off, and that nothing names."""
        for name, job in reversed(list(self.jobs.items())):
            is_named = any(name in other["needs"] for other in self.jobs.values()) or name in json.dumps(self._outputs)
            if job.get("if") == NO_INPUTS and not is_named and len(self.jobs) > 1:
                del self.jobs[name]

    def placed(self, caller: Data, earlier: list[str]) -> Jobs:
        """Its jobs, each waiting for what the call waited for, and on the call's condition too."""
        outer, jobs = _test(caller), {}
        for name, job in self.jobs.items():
            own, needs = _test(job), list(job["needs"])
            if not needs:
                test, needs = (
                    _both(outer, with_statuses(own, _meanings([])) if earlier else own),
                    listed(caller.get("needs")),
                )
            elif (outer or earlier) and has_status(f"{outer} {own}"):
                inner = upstream(self.jobs, name)
                test, needs = _both(_explicit(outer, earlier), _explicit(own, inner)), [*earlier, *inner]
            else:
                test = own
                needs += [need for need in listed(caller.get("needs")) if reads(job, rf"needs\.{re.escape(need)}")]
            job = {key: value for key, value in job.items() if key not in ("if", "needs")}
            jobs[name] = job | {key: value for key, value in (("if", test), ("needs", needs)) if value}
        return jobs

    def output(self, name: str) -> str:
        return as_expression(spelled(self._outputs.get(name.lower())))

    def result(self) -> str:
        results = [f"needs.{name}.result" for name in self.jobs]
        if len(results) == 1:
            return results[0]
        tests = (" || ".join(f"{it} == '{word}'" for it in results) for word in ("failure", "cancelled", "success"))
        return "(({}) && 'failure' || ({}) && 'cancelled' || ({}) && 'success' || 'skipped')".format(*tests)


def _rewired(job: Data, calls: Mapping[str, _Call]) -> Data:
    """Waiting for the jobs that stand for a call, and reading their results."""
    if "needs" not in job:
        return job
    needs = [inner for need in listed(job["needs"]) for inner in (calls[need].jobs if need in calls else [need])]
    rewired: Data = in_expressions(job, lambda text: _of_inner_jobs(text, "needs", calls))
    return rewired | {"needs": list(dict.fromkeys(needs))}


def _outputs_rewired(on: Any, calls: Mapping[str, _Call]) -> Any:
    return in_expressions(on, lambda text: _of_inner_jobs(text, "jobs", calls).replace("needs.", "jobs."))


def _of_inner_jobs(expression: str, context: str, calls: Mapping[str, _Call]) -> str:
    def reference(found: re.Match[str]) -> str:
        if found[1] not in calls:
            return found[0]
        return calls[found[1]].output(found[2]) if found[2] else calls[found[1]].result()

    return re.sub(rf"'[^']*'|(?<![\w.-]){context}\.([\w-]+)\.(?:result|outputs\.([\w-]+))", reference, expression)


def _explicit(test: str, earlier: list[str]) -> str:
    """The condition, with status functions that look at these jobs only."""
    test = test if has_status(test) else _both("success()", test)
    meanings = _meanings(earlier)
    meanings["success"] = "(!cancelled() && " + meanings["success"] + ")" if earlier else "!cancelled()"
    del meanings["always"], meanings["cancelled"]
    test = with_statuses(test, meanings)
    return test if has_status(test) else _both("always()", test)


def _meanings(earlier: list[str]) -> dict[str, str]:
    """What the status functions say in a run that goes on."""
    failed = " || ".join(f"needs.{name}.result == 'failure'" for name in earlier)
    succeeded = " && ".join(f"needs.{name}.result == 'success'" for name in earlier)
    return {"success": succeeded or "true", "failure": f"({failed or 'false'})", "always": "true", "cancelled": "false"}


def _both(one: str, other: str) -> str:
    parts = [part for part in (*terms(one), *terms(other)) if truth(part, {}) is not True]
    return " && ".join(
        f"({part})" if parts[1:] and terms(f"{part} && x") == [f"{part} && x"] else part for part in parts
    )


def _test(job: Data) -> str:
    return condition(spelled(job.get("if"))) or ""


def without_constants(holder: Data) -> Data:
    """A job or a step. Linters object to a condition that is always true, or always false."""
    test = NO_INPUTS if truth(_test(holder), {}) is False else _both(_test(holder), "")
    return holder | {"if": test} if test else {key: value for key, value in holder.items() if key != "if"}


def as_expression(text: str) -> str:
    pieces = EXPRESSION.split(text)
    if len(pieces) == 1:
        return literal(text)
    if pieces[::2] == ["", ""]:
        return pieces[1].strip() if re.fullmatch(r"\s*[\w.-]+\s*", pieces[1]) else f"({pieces[1].strip()})"
    plain = [piece.replace("{", "{{").replace("}", "}}") for piece in pieces[::2]]
    template = "".join(f"{piece}{{{number}}}" for number, piece in enumerate(plain[:-1])) + plain[-1]
    return f"format({literal(template)}, {', '.join(piece.strip() for piece in pieces[1::2])})"


def _with_defaults(job: Data, workflow: Data) -> Data:
    """A called workflow's jobs get none of its caller's."""
    if "uses" in job:
        return job
    env = (workflow.get("env") or {}) | job.get("env", {})
    outer, own = (present(present(level.get("defaults")).get("run")) for level in (workflow, job))
    return job | ({"env": env} if env else {}) | ({"defaults": {"run": outer | own}} if outer else {})


def present(mapping: Any) -> Data:
    return {key: value for key, value in given(mapping).items() if value is not None}


def _lower(mapping: Any) -> Data:
    return {str(key).lower(): value for key, value in present(mapping).items()}


def _require(holds: bool, why: str) -> None:
    if not holds:
        raise _Apart(why)
