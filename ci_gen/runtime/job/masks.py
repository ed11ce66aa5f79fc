"""Keep secrets out of logs and records. GitHub masks them in its own log, but not in the files that a job uploads."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import BinaryIO

SHORTEST = 4  # of a secret that was not masked by name; anything shorter would hide ordinary text
SHORTEST_ENCODED = 8
COMMANDS = (b"::add-mask::", b"##[add-mask]")
MAX_COMMAND = 1 << 20
SNIFFED = 8000  # bytes in which a zero marks a file as binary, as for git
_COMMAND = re.compile(rb"(?i)(?:::add-mask::|##\[add-mask\])([^\r\n]*)")


class Masks:
    def __init__(self) -> None:
        self.secrets: list[str] = []  # as they were given
        self._forms: list[bytes] = []  # longest first
        self._any: re.Pattern[bytes] | None = None

    def add(self, secret: str, shortest: int = SHORTEST) -> bool:
        """Returns whether it is new."""
        lines = [line.strip() for line in os.fsencode(secret).splitlines()]
        lines = [line for line in lines if len(line) >= shortest]
        if not lines or secret in self.secrets:
            return False
        self.secrets.append(secret)
        forms = {*self._forms, *lines, *(form for line in lines for form in _encoded(line))}
        self._forms = sorted(forms, key=len, reverse=True)
        self._any = re.compile(b"|".join(map(re.escape, self._forms)))
        return True

    def obey(self, output: bytes) -> list[str]:
        """Follow the `add-mask` commands in whole lines of output; returns the new secrets."""
        if b"-mask" not in output and b"-MASK" not in output:
            return []
        new = []
        for found in _COMMAND.finditer(output):
            value = os.fsdecode(found[1]).replace("%0D", "\r").replace("%0A", "\n").replace("%25", "%")
            # `set -x` shows the command, in quotes, before it is given.
            for secret in dict.fromkeys([value, value.rstrip("'\"")]):
                if self.add(secret, shortest=1):
                    new.append(secret)
        return new

    def hide(self, data: bytes) -> bytes:
        if self._any is None:
            return data
        if b"add-mask" in data:  # which may spell its secret with escapes
            data = _COMMAND.sub(b"::add-mask::***", data)
        return self._any.sub(b"***", data)

    def hide_text(self, text: str) -> str:
        if self._any is None:
            return text
        return self.hide(text.encode(errors="backslashreplace")).decode(errors="replace")

    def hide_file(self, path: str) -> None:
        """A binary file is left as it is, since masking would break it."""
        import shutil

        if self._any is None or os.path.islink(path) or not os.path.isfile(path):
            return
        with open(path, "rb") as source:
            if b"\0" in source.read(SNIFFED) or not any(map(self._any.search, _blocks(source))):
                return
            draft = os.path.join(os.path.dirname(path), os.urandom(8).hex())
            with open(draft, "wb") as target:
                target.writelines(map(self.hide, _blocks(source)))
        shutil.copymode(path, draft)
        os.replace(draft, path)

    def safe_length(self, data: bytes) -> int:
        """How much can be passed on now. The rest may prove to be the start of a secret or of a command."""
        line = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if line == len(data):
            return line
        command = _COMMAND.search(data, line) if data.find(b"-mask", line) >= 0 else None
        if command and len(data) - command.start() < MAX_COMMAND:
            return command.start()
        cut = min(_unfinished(data, line, form) for form in (*COMMANDS, *self._forms))
        whole = self._any.finditer(data, line) if self._any and cut < len(data) else ()
        return next((found.start() for found in whole if found.start() < cut < found.end()), cut)


def _blocks(file: BinaryIO) -> Iterator[bytes]:
    """The whole file, in pieces of whole lines."""
    file.seek(0)
    while block := file.read(1 << 20):
        yield block + file.readline()


def _unfinished(data: bytes, line: int, form: bytes) -> int:
    """Where `data` ends with a beginning of `form`; otherwise its length."""
    start = data.find(form[:1], max(line, len(data) - len(form)))
    while start >= 0 and not form.startswith(data[start:]):
        start = data.find(form[:1], start + 1)
    return start if start >= 0 else len(data)


def _encoded(secret: bytes) -> Iterator[bytes]:
    """As it shows in a URL, in JSON, in a shell's quotes, and in base64 at any offset."""
    from binascii import b2a_base64

    escaped = re.sub(rb"[^\w.~-]", lambda found: b"%%%02X" % found[0][0], secret)
    forms = [escaped, re.sub(rb'["\\]', rb"\\\g<0>", secret), secret.replace(b"'", b"'\\''")]
    for offset in range(3):
        padded = bytes(offset) + secret
        forms.append(b2a_base64(padded)[(offset * 4 + 2) // 3 : len(padded) * 4 // 3])
    return (form for form in forms if len(form) >= SHORTEST_ENCODED)
