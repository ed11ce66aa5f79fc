"""Write a job's record (docs/records.md)."""

from __future__ import annotations

import json
import os
import shlex

from ..core.cells import arguments, job_folder
from ..core.console import UserError
from ..core.manifest import Data
from ..select.plan import Job

VERSION = 1
NAME = "record.json"
ONLY_IN_ACTIONS = "it is an action, which only a workflow runs"
WORK = ".ci-run"  # scratch space in a results folder


def new_record(job: Job, state: str, reason: str) -> Data:
    suite = job.suite
    return {
        "version": VERSION,
        **job.describe(),
        "state": state,
        "reason": reason,
        "needs": [],
        "queued": None,
        "started": None,
        "ended": None,
        "machine": {"name": None, "runner": None, "gpus": []},
        "reproduce": shlex.join([suite["script"], *arguments(job.cell)]) if suite["script"] else "",
        "steps": [_pending(job, step) for step in suite["steps"]],
        "artifacts": [],
        "cache": None,
    }


def _pending(job: Job, step: Data) -> Data:
    entry = new_step(step["name"], "not-run" if job.runs(step) else "skipped")
    return {**entry, "reason": ONLY_IN_ACTIONS} if "uses" in step else entry


def new_step(name: str, state: str) -> Data:
    blank = dict.fromkeys(("exit", "seconds", "log", "tests"))
    return {"name": name, "state": state, "reason": "", **blank, "tail": "", "sanitizers": []}


def fresh_folder(results: str, job: Job) -> str:
    """The job's folder, emptied of its last run."""
    folder = os.path.join(results, job_folder(job.id))
    if os.path.isfile(os.path.join(folder, NAME)):
        import shutil

        shutil.rmtree(folder)
    os.makedirs(folder, exist_ok=True)
    if os.listdir(folder):
        raise UserError(f"{folder} holds files that no job wrote; choose another folder with --results")
    return folder


def save(folder: str, record: Data) -> None:
    path = os.path.join(folder, NAME)
    with open(path + ".part", "w", encoding="utf-8") as file:
        json.dump(record, file, indent=1)
    os.replace(path + ".part", path)


def load(folder: str) -> Data | None:
    try:
        with open(os.path.join(folder, NAME), "rb") as file:
            record: Data = json.load(file)
    except (OSError, ValueError):
        return None
    return record
