"""Put the jobs of a local called workflow in place of the job that calls it, wherever that changes nothing."""

import json
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ci_gen.adopt.importer.callee import Jobs, StaysACall, require, with_defaults
from ci_gen.adopt.importer.conditions import both, condition_of, explicit, statuses
from ci_gen.adopt.importer.context import as_expression, in_expressions, reads, upstream
from ci_gen.adopt.importer.evaluate import has_status, spelled, with_statuses
from ci_gen.adopt.importer.originals import present
from ci_gen.adopt.importer.repeats import copies
from ci_gen.generate.names import WORKFLOWS
from ci_gen.spec.document import listed
from ci_gen.spec.model import Data

Reader = Callable[[str], Data | None]  # a workflow by its file's name


class Inlined(NamedTuple):
    workflow: Data
    kept_calls: dict[str, str]  # by job, why it still calls a local workflow
    files: list[str]  # the workflows whose jobs stand in place of the other calls


def inlined(workflow: Data, read: Reader, callers: tuple[str, ...] = ()) -> Inlined:
    """`callers` are the files on the way here, which a call must not lead back to."""
    dotted = in_expressions(workflow["jobs"], lambda text: re.sub(r"\b(needs|inputs)\['([\w-]+)'\]", r"\1.\2", text))
    jobs = {str(name): present(job) for name, job in dotted.items()}
    calls, kept, files = {}, {}, []
    for name, job in jobs.items():
        file = str(job.get("uses")).removeprefix(f"./{WORKFLOWS}/")
        if file not in callers and "uses" in job and (callee := read(file)):
            inner = inlined(callee, read, (*callers, file))
            try:
                calls[name] = _Call(name, job, inner.workflow, readers=json.dumps([jobs, workflow["on"]]))
                files += [file, *inner.files]
            except StaysACall as why:
                kept[name] = f"it calls a workflow, and {why}"
    ids = [inner.lower() for name in jobs for inner in (calls[name].jobs if name in calls else [name])]
    if not calls or len(set(ids)) < len(ids):
        return Inlined(workflow, kept, [])
    # A call succeeds even if some of its jobs are skipped, so what comes after it must say what it waits for.
    partial = {name for name, call in calls.items() if call.may_skip_some}
    result: Jobs = {}
    for name, job in jobs.items():
        if partial.intersection(earlier := upstream(jobs, name)):
            job = job | {"if": explicit(condition_of(job), earlier), "needs": earlier}
        result |= calls[name].placed(job, earlier) if name in calls else {name: with_defaults(job, workflow)}
    result = {name: _rewired(job, calls) for name, job in result.items()}
    rest = {key: value for key, value in workflow.items() if key not in ("env", "defaults")}
    on = in_expressions(workflow["on"], lambda text: _of_inner_jobs(text, "jobs", calls).replace("needs.", "jobs."))
    return Inlined(rest | {"on": on, "jobs": result}, kept, files)


class _Call:
    """The jobs that stand for a call, as the caller's other jobs see them."""

    def __init__(self, name: str, caller: Data, callee: Data, readers: str) -> None:
        """`readers` is the text of all that may read the call's result."""
        found = copies(name, caller, callee)
        self.jobs = {inner: job for copy in found for inner, job in copy.jobs.items()}
        self.may_skip_some = len(self.jobs) > 1 and any("if" in job for job in self.jobs.values())
        self._outputs = found[0].outputs
        call = re.escape(name)
        whole = rf"needs\s*\[|needs\.{call}(?![\w-]|\.result|\.outputs\.)"
        if self.may_skip_some:
            whole += r"|needs\.\*|\(\s*needs\s*\)"
        require(not re.search(whole, readers), "another job reads its result as a whole")
        is_read = re.search(rf"\b(needs|jobs)\.{call}\.outputs", readers)
        require(len(found) == 1 or not is_read, "another job reads the outputs of whichever cell ends last")

    def placed(self, caller: Data, earlier: list[str]) -> Jobs:
        """Its jobs, each waiting for what the call waited for, and on the call's condition too."""
        outer, outer_needs, jobs = condition_of(caller), listed(caller.get("needs")), {}
        for name, job in self.jobs.items():
            test, needs = condition_of(job), job["needs"]
            if not needs:  # its own status functions had no job to look at
                test, needs = both(outer, with_statuses(test, statuses([])) if earlier else test), outer_needs
            elif (outer or earlier) and has_status(f"{outer} {test}"):
                inner = upstream(self.jobs, name)
                test, needs = both(explicit(outer, earlier), explicit(test, inner)), [*earlier, *inner]
            else:
                needs = [*needs, *(need for need in outer_needs if reads(job, rf"needs\.{re.escape(need)}"))]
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


def _of_inner_jobs(expression: str, context: str, calls: Mapping[str, _Call]) -> str:
    def reference(found: re.Match[str]) -> str:
        if found[1] not in calls:
            return found[0]
        return calls[found[1]].output(found[2]) if found[2] else calls[found[1]].result()

    return re.sub(rf"'[^']*'|(?<![\w.-]){context}\.([\w-]+)\.(?:result|outputs\.([\w-]+))", reference, expression)
