"""Keep secrets out of logs and records. GitHub masks them in its own log, but not in the files that a job uploads."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

SHORTEST = 4  # anything shorter would hide ordinary text


class Masks:
    def __init__(self, variables: Iterable[str]) -> None:
        lines = {line.strip() for name in variables for line in os.fsencode(os.environ.get(name, "")).splitlines()}
        self.secrets = sorted((line for line in lines if len(line) >= SHORTEST), key=len, reverse=True)
        self._any = re.compile(b"|".join(map(re.escape, self.secrets)))

    def hide(self, data: bytes) -> bytes:
        return self._any.sub(b"***", data) if self.secrets else data

    def hide_text(self, text: str) -> str:
        return os.fsdecode(self.hide(os.fsencode(text))) if self.secrets else text

    def split(self, data: bytes) -> tuple[bytes, bytes]:
        """What is safe to pass on, and an end that may prove to be the start of a secret."""
        data = self.hide(data)
        for start in range(max(0, len(data) - len(self.secrets[0])), len(data)) if self.secrets else ():
            if any(secret.startswith(data[start:]) for secret in self.secrets):
                return data[:start], data[start:]
        return data, b""
