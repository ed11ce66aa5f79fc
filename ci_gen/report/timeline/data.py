"""The timeline as JSON. Times are seconds, counted from the first start."""

import json
from statistics import median

from ci_gen.report.timeline.analysis import Timeline, conclusion


def render(timeline: Timeline) -> str:
    waits, bottleneck = timeline.waits, timeline.bottleneck
    report = {
        "conclusion": conclusion(timeline),
        "bottleneck": {
            "kind": bottleneck.kind,
            "pool": bottleneck.pool and sorted(bottleneck.pool.labels),
            "one_more_runner_saves_s": bottleneck.saving,
            "area_bound_with_one_more_s": bottleneck.area_bound,
        },
        "makespan_s": timeline.makespan,
        "area_bound_s": timeline.area_bound,
        "critical_path_s": timeline.critical_seconds,
        "critical_path_self_hosted_s": timeline.critical_path_self_hosted,
        "critical_path": [task.name for task in timeline.critical_path],
        "nothing_ran_s": timeline.nothing_ran,
        "queue": {"median_s": median(waits), "max_s": max(waits), "total_s": sum(waits)} if waits else None,
        "notes": timeline.notes,
        "pools": [{"labels": sorted(pool.labels), "runners": pool.runners} for pool in timeline.pools],
        "split": [
            {"labels": sorted(share.labels), "pool": share.pool, "actual_s": share.actual, "best_s": share.best}
            for share in timeline.split
        ],
        "runners": [
            {
                "name": runner.name,
                "self_hosted": runner.pool is not None,
                "jobs": len(runner.tasks),
                "busy_s": runner.busy,
                "idle_percent": runner.idle_percent,
            }
            for runner in timeline.runners
        ],
        "jobs": [
            {
                "name": task.name,
                "state": task.state,
                "runner": task.runner,
                "wait_s": task.wait,
                "start_s": task.start - timeline.origin,
                "end_s": task.end - timeline.origin,
            }
            for task in timeline.tasks
        ],
    }
    return json.dumps(report, indent=2)
