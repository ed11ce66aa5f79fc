"""Divide a job whose matrix spans operating systems, so that its cells on Linux can be a script."""

import json

from ci_gen.adopt.importer import runners
from ci_gen.adopt.importer.calls import inlined
from ci_gen.adopt.importer.context import reads
from ci_gen.adopt.importer.github import combinations, is_plain
from ci_gen.generate.names import WORKFLOWS
from ci_gen.spec.document import given, typed
from ci_gen.spec.model import Data


def divided(workflow: Data) -> Data:
    """With JOB-linux and JOB-others in place of each such job. To later jobs they are one, as a call's jobs are."""
    callees, jobs = {}, dict(workflow["jobs"])
    for name, written in workflow["jobs"].items():
        job = given(written)
        if not (halves := _halves(job)):
            continue
        inner = {key: value for key, value in job.items() if key not in ("needs", "if")}
        callees[str(name)] = {key: workflow[key] for key in workflow.keys() & {"env", "defaults"}} | {
            "on": {},
            "jobs": {
                half: inner | {"strategy": job["strategy"] | {"matrix": {"include": cells}}}
                for half, cells in halves.items()
            },
        }
        jobs[name] = {key: job[key] for key in job.keys() & {"needs", "if"}}
        jobs[name] |= {"uses": f"./{WORKFLOWS}/{name}", "secrets": "inherit"}
    result, kept_calls, _ = inlined(workflow | {"jobs": jobs}, callees.get)
    is_whole = not kept_calls and all(f"{name}-linux" in result["jobs"] for name in callees)
    return result if callees and is_whole else workflow


def _halves(job: Data) -> dict[str, list[Data]]:
    """Nothing unless some cells run on the project's own Linux runners, and others cannot be scripts."""
    strategy = given(job.get("strategy"))
    matrix = typed(strategy.get("matrix"))
    if not is_plain(matrix) or "${{" in json.dumps(matrix):
        return {}
    if "max-parallel" in strategy or "outputs" in job or reads(job, r"strategy|github\.job"):
        return {}
    cells = combinations(matrix)
    linux = [cell for cell in cells if not runners.unfit(runners.labels(job, [cell]))]
    others = [cell for cell in cells if cell not in linux]
    return {"linux": linux, "others": others} if linux and others and runners.is_own(runners.labels(job, linux)) else {}
