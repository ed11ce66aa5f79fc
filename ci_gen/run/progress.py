"""Show a run as it goes, on standard error: a live table on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from ci_gen.run.backend import Status
from ci_gen.run.workspace import Workspace
from ci_gen.runtime.core import record as records
from ci_gen.runtime.core.console import printable
from ci_gen.runtime.core.record import Record
from ci_gen.runtime.job.definition import Job

COLOURS = {"passed": "green", "failed": "red", "timed-out": "red"}
REFRESH_S = 0.2


class Progress:
    def __init__(self, jobs: Sequence[Job], space: Workspace) -> None:
        self.folders = {job.id: space.folder(job) for job in jobs}
        self.started: dict[str, float] = {}
        self.done = 0

    def update(self, statuses: Mapping[str, Status]) -> None:
        for name, status in statuses.items():
            if status.phase == "running" and name not in self.started:
                self.started[name] = time.monotonic()
                self.announce(name)

    def announce(self, name: str) -> None:
        self.line("started", name)

    def ended(self, record: Record) -> None:
        self.done += 1
        self.started.pop(record.id, None)
        seconds = f" ({record.ended - record.started:.1f} s)" if record.started and record.ended else ""
        self.line(record.state, f"{record.id}{seconds} [{self.done}/{len(self.folders)}]")

    def line(self, state: str, text: str) -> None:
        print(f"{state:<9} {printable(text)}", file=sys.stderr, flush=True)


class _Live(Progress):
    def __init__(self, jobs: Sequence[Job], space: Workspace) -> None:
        from rich.console import Console
        from rich.live import Live

        super().__init__(jobs, space)
        self.live = Live(console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False)
        self.drawn = 0.0

    def announce(self, name: str) -> None:
        """The table shows it."""

    def line(self, state: str, text: str) -> None:
        from rich.text import Text

        self.live.console.print(Text.assemble((f"{state:<9} ", COLOURS.get(state, "yellow")), printable(text)))

    def update(self, statuses: Mapping[str, Status]) -> None:
        from rich.text import Text

        super().update(statuses)
        now = time.monotonic()
        if now - self.drawn < REFRESH_S:
            return
        self.drawn, lines = now, []
        for name, since in list(self.started.items())[: self.live.console.height - 3]:
            record = records.load(str(self.folders[name]))
            under_way = (step.name for step in (record.steps if record else ()) if step.state == "cancelled")
            step = next(under_way, statuses[name].step if name in statuses else "") or "starting"
            lines.append(printable(f"running   {name} ({now - since:.0f} s): {step}"))
        waiting = len(self.folders) - self.done - len(self.started)
        lines.append(f"{self.done} done, {len(self.started)} running, {waiting} waiting")
        self.live.update(Text("\n".join(lines), style="dim", no_wrap=True, overflow="ellipsis"), refresh=True)


@contextmanager
def show(jobs: Sequence[Job], space: Workspace, plain: bool) -> Iterator[Progress]:
    if plain or not sys.stderr.isatty():
        yield Progress(jobs, space)
        return
    progress = _Live(jobs, space)
    with progress.live:
        yield progress
