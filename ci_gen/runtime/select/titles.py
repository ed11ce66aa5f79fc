"""The names that GitHub gives our jobs. Its API tells a run's jobs apart by nothing else."""

from __future__ import annotations

from collections.abc import Iterator

from ..core.cells import fill_in
from .manifest import Manifest
from .outputs import matrix_entry
from .plan import Job, jobs_of

MAX_LENGTH = 100
SELECT, GATE = "select", "gate"


class Titles:
    """A name that two jobs could have stands for neither, whether or not both are planned."""

    def __init__(self, manifest: Manifest) -> None:
        self._owners: dict[str, str | None] = {SELECT: None, GATE: None}
        self._callers: set[str] = set()  # jobs that call a workflow
        starts = set()  # of the names that only GitHub can work out
        for component in manifest.components.values():
            caller = f"{component.name} / " if component.caller else ""
            for job in (job for suite in component.suites for job in jobs_of(suite)):
                title = _title(job)
                if job.stage.computed:
                    starts.add((caller + title.partition("${{")[0])[: MAX_LENGTH - 3])
                    continue
                if job.stage.calls:
                    self._callers.add(job.id)
                for name in {caller + title, caller + _cut(title), _cut(caller + title)}:
                    self._owners[name] = job.id if self._owners.get(name, job.id) == job.id else None
        self._unknown = tuple(starts)

    def job_id(self, name: str) -> str | None:
        """The jobs of a workflow that a job calls are named after it, and count as that job."""
        parts = name.split(" / ")
        heads = (" / ".join(parts[:length]) for length in range(1, len(parts)))
        owners = [self._owners[head] for head in heads if head in self._owners]
        owners = [owner for owner in owners if owner is None or owner in self._callers]
        if name in self._owners:
            owners.append(self._owners[name])
        return owners[0] if len(owners) == 1 and not name.startswith(self._unknown) else None


def _title(job: Job) -> str:
    if job.stage.shared and not job.stage.title:
        return job.id
    title, entry = job.stage.title or job.stage.job, matrix_entry(job)
    if job.stage.computed:
        return title if "${{" in title else title + " ("
    if "${{" in title:
        return fill_in(title, {axis: _as_shown(value) for axis, value in entry.items()}).strip()
    values = [value for value in _leaves(entry) if value]
    return f"{title} ({', '.join(values)})" if values else title


def _as_shown(value: object) -> object:
    """With GitHub's spelling of what is not text."""
    if isinstance(value, dict):
        return {key: _as_shown(item) for key, item in value.items()}
    return "".join(_leaves(value))


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, (dict, list, tuple)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif isinstance(value, bool):
        yield str(value).lower()
    elif isinstance(value, (int, float)):
        yield f"{value:.15G}"
    elif value is not None:
        yield str(value)


def _cut(name: str) -> str:
    return name if len(name) <= MAX_LENGTH else name[: MAX_LENGTH - 3] + "..."
