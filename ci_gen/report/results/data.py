"""Results as JSON."""

import json
from collections import Counter

from ci_gen.report.records import Results


def render(results: Results, skip_no_host: bool = False) -> str:
    report = {
        "passed": results.passed(skip_no_host),
        "has_plan": results.has_plan,
        "counts": Counter(job.state for job in results.jobs),
        "jobs": results.jobs,
    }
    return json.dumps(report, indent=2, default=lambda value: getattr(value, "__dict__", None) or str(value))
