"""Results as JSON."""

import json
from collections import Counter
from typing import cast

from ci_gen.report.records import Job, Results
from ci_gen.runtime.core.codec import encode


def render(results: Results, skip_no_host: bool = False) -> str:
    report = {
        "passed": results.passed(skip_no_host),
        "has_plan": results.has_plan,
        "counts": Counter(job.state for job in results.jobs),
        "jobs": [_job(job) for job in results.jobs],
    }
    return json.dumps(report, indent=2)


def _job(job: Job) -> dict[str, object]:
    return {
        **cast(dict[str, object], encode(job.record)),
        "state": job.state,
        "folder": str(job.folder) if job.folder else None,
        "earlier": [_job(attempt) for attempt in job.earlier],
    }
