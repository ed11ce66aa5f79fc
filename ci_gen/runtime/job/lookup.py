"""Find a job in the manifest, by its id or by its suite and cell."""

from __future__ import annotations

import json
import os

from ..core.cells import BUILD, arguments, with_shard
from ..core.codec import decode
from ..core.console import UserError, some, suggest
from ..core.manifest import MANIFEST, contents, unseal
from .definition import Definition, Job, jobs_of


def find_jobs(home: str, name: str, words: list[str], scripted: bool = True) -> list[Job]:
    """The job, after the one that builds for it if the suite is split. `home` is the folder of the manifest."""
    definitions = _definitions(home, name.partition(":")[0], scripted)
    jobs = [job for definition in definitions if definition.id == name.partition(":")[0] for job in jobs_of(definition)]
    job = _choose(jobs, name, words)
    builds = definitions[:1] if job.definition.receives else []
    return [*(Job(definition, job.cell).filled_in() for definition in builds), job.filled_in()]


def read_definitions(manifest: bytes, suite: str) -> tuple[Definition, ...]:
    """One for each of the suite's stages; none if there is no such suite."""
    return decode(tuple[Definition, ...], unseal(manifest, "suite", suite).get(suite, ()))


def _definitions(home: str, name: str, scripted: bool) -> tuple[Definition, ...]:
    manifest = contents(os.path.join(home, os.path.basename(MANIFEST)))
    for suite in (name, name.removesuffix(BUILD)):
        definitions = read_definitions(manifest, suite)
        if any(definition.id == name and (definition.scripts or not scripted) for definition in definitions):
            return definitions
    raise UserError(f"no suite with a script is named '{name}'; {suggest(name, unseal(manifest, 'suite'))}")


def _choose(jobs: list[Job], name: str, words: list[str]) -> Job:
    if len(words) == 1 and words[0].startswith("{"):
        try:
            words = arguments(json.loads(words[0], object_hook=_without_nulls))
        except (ValueError, RecursionError) as error:
            raise UserError(f"the cell is not valid JSON: {error}") from None
    if jobs[0].definition.computed_axes is not None:
        return Job(jobs[0].definition, dict(word.partition("=")[::2] for word in words))
    if ":" in name:
        found = [job for job in jobs if job.id == name]
    else:
        found = [job for job in jobs if set(words) <= set(_values(job))]
        found = [job for job in found if set(words) == set(_values(job))] or found
    if len(found) != 1:
        cells = some([" ".join(_values(job)) or "no values" for job in found or jobs], 8).replace(", ", " | ")
        raise UserError(f"{'name one cell' if found else 'there is no such cell'} of {jobs[0].definition.id}: {cells}")
    return found[0]


def _without_nulls(values: dict[str, object]) -> dict[str, object]:
    return {name: "" if value is None else value for name, value in values.items()}


def _values(job: Job) -> list[str]:
    return arguments(with_shard(job.cell, job.shard))
