"""Standard output through a file, so that a reader who stalls or leaves holds up neither the job nor its limits."""

from __future__ import annotations

import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

POLL_S = 0.02
CANCELLED_WAIT_S = 1.0


@contextmanager
def spooled_stdout(cancelled: Callable[[], bool]) -> Iterator[None]:
    """At the end it waits for the reader, unless the job was cancelled."""
    sys.stdout.flush()
    real, ended = os.dup(1), threading.Event()
    with tempfile.TemporaryFile() as spool:
        os.dup2(spool.fileno(), 1)
        relay = threading.Thread(target=_relay, args=(os.dup(1), real, ended), daemon=True)
        relay.start()
        try:
            yield
        finally:
            sys.stdout.flush()
            ended.set()
            since = time.monotonic()
            while relay.is_alive() and not (cancelled() and time.monotonic() - since > CANCELLED_WAIT_S):
                relay.join(POLL_S)
            os.dup2(real, 1)


def _relay(spool: int, real: int, ended: threading.Event) -> None:
    position = 0
    with suppress(OSError):  # the reader has left
        while True:
            last = ended.is_set()
            data = os.pread(spool, 1 << 16, position)
            if data:
                position += _write(real, data)
            elif last:
                return
            else:
                ended.wait(POLL_S)


def _write(real: int, data: bytes) -> int:
    try:
        return os.write(real, data)
    except BlockingIOError:
        time.sleep(POLL_S)
        return 0
