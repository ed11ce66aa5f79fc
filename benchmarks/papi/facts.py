"""What PAPI's jobs build, and which pull requests they miss: from the data set alone, not from the specs."""

import json
from dataclasses import dataclass
from pathlib import Path

ALWAYS_BUILT = {"perf_event", "perf_event_uncore", "sysdetect"}
# The framework workflow's jobs, by the ids of the suites that stand for them.
FRAMEWORK = {
    "framework/nvidia": "papi_components_comprehensive",
    "framework/amd": "papi_components_amd",
    "framework/infiniband": "papi_component_infiniband",
    "framework/spack": "papi_spack",
    "framework/analysis": "papi_clang_analysis",
}


def folder_of(path: str) -> str | None:
    parts = path.split("/")
    return parts[2] if parts[:2] == ["src", "components"] and len(parts) > 3 else None


@dataclass(frozen=True)
class Facts:
    workflows: list[dict]
    pull_requests: list[dict]
    files: list[str]

    @classmethod
    def read(cls, folder: Path) -> "Facts":
        lines = (folder / "pull-requests.jsonl").read_text().splitlines()
        files = (folder / "tracked-files.txt").read_text().splitlines()
        return cls(json.loads((folder / "workflows.json").read_text()), [*map(json.loads, lines)], files)

    def builds(self, suite: str) -> set[str]:
        """A framework suite builds what its hand-written job lists; any other, the component that it is named after."""
        if suite not in FRAMEWORK:
            return ALWAYS_BUILT | {suite.removesuffix("-build").partition("/")[0]}
        job = next(job for workflow in self.workflows for job in workflow["jobs"] if job["id"] == FRAMEWORK[suite])
        return ALWAYS_BUILT | set(" ".join(job["matrix"].get("components", [])).split())

    def misses(self, replay: dict) -> list[int]:
        """The pull requests that changed source of one of today's components, which no selected job compiled."""
        components, missed = {folder_of(path) for path in self.files} - {None}, []
        for request, change in zip(self.pull_requests, replay["changes"], strict=True):
            source = (path for path in request["paths"] if not path.endswith((".md", "/README")))
            built = {name for suite in change["suites"] for name in self.builds(suite)}
            if components.intersection(map(folder_of, source)) - built:
                missed.append(request["pr"])
        return missed
