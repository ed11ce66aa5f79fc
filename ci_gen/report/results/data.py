"""Results as JSON."""

import json
from collections import Counter
from typing import cast

from ci_gen.report.records import Job, Results
from ci_gen.report.results import usage, words
from ci_gen.runtime.core.codec import encode


def render(results: Results, skip_no_host: bool = False) -> str:
    report = {
        "passed": results.passed(skip_no_host),
        "has_plan": results.has_plan,
        "counts": Counter(job.state for job in results.jobs),
        "shard_faults": results.shard_faults,
        "flaky": [{"job": job.id, "name": name} for job in results.jobs for name in job.flaky],
        "slowest": [test._asdict() for test in usage.slowest_tests(results.jobs)],
        "jobs": [_job(job) for job in results.jobs],
    }
    return json.dumps(report, indent=2)


def _job(job: Job) -> dict[str, object]:
    return {
        **cast(dict[str, object], encode(job.record)),
        "state": job.state,
        "folder": str(job.folder) if job.folder else None,
        "url": job.url or None,
        "partial": job.partial,
        "hardly_used_gpu": usage.hardly_used_gpu(job.record),
        "remarks": list(words.remarks(job)),
        "earlier": [_job(attempt) for attempt in job.earlier],
    }
