"""What a run on a cluster notes before it submits, so that another ci-run can take it up."""

import json
import os
import secrets
from dataclasses import asdict, dataclass, field

from ci_gen.run.workspace import Workspace, write_json
from ci_gen.runtime.core.console import UserError


@dataclass(frozen=True, kw_only=True)
class Journal:
    backend: str
    prefix: str  # the project's folder within the repository
    forward: list[str] = field(default_factory=list)  # variables for jobs that do not inherit the environment
    name: str = field(default_factory=lambda: f"ci-{secrets.token_hex(6)}")  # of all its jobs, and of no others
    login: str = os.uname().nodename
    fingerprint: str = ""  # of the files and the request
    waits: dict[str, list[str]] = field(default_factory=dict)  # by job, those that it waits for
    covers: dict[str, list[str]] = field(default_factory=dict)  # by job, the suites that it stands in for
    refused: dict[str, str] = field(default_factory=dict)  # by job, why it cannot run

    def save(self, space: Workspace) -> None:
        write_json(space.journal, asdict(self))


def read(space: Workspace) -> Journal | None:
    """The journal of a run that has not been seen to its end."""
    try:
        return Journal(**json.loads(space.journal.read_bytes()))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError):
        raise UserError(f"{space.journal} is damaged; remove that run's jobs from the queue, then this file") from None
