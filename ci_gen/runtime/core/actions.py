"""Talk to the GitHub Actions runner: outputs, summaries and annotations."""

from __future__ import annotations

import os
from collections.abc import Mapping


def in_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def append(variable: str, text: str) -> None:
    """Add to one of the runner's files, such as GITHUB_OUTPUT."""
    if text and os.environ.get(variable):
        with open(os.environ[variable], "a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text + "\n")


def assign(variable: str, values: Mapping[str, str]) -> None:
    """Add names and values to GITHUB_ENV or GITHUB_OUTPUT."""
    end = os.urandom(16).hex()
    entries = (f"{name}<<{end}\n{text}\n{end}" if "\n" in text else f"{name}={text}" for name, text in values.items())
    append(variable, "\n".join(entries))


def add_mask(secret: str) -> str:
    return f"::add-mask::{_escape(secret)}"


def command(name: str, message: str, **properties: str) -> str:
    """A workflow command in which all text stays text."""
    listed = ",".join(f"{key}={_escape(v).replace(':', '%3A').replace(',', '%2C')}" for key, v in properties.items())
    return f"::{name}{' ' if listed else ''}{listed}::{_escape(message[:4000])}"


def inert() -> tuple[str, str]:
    """The two lines between which the runner obeys no command, whatever is printed."""
    token = os.urandom(16).hex()
    return f"::stop-commands::{token}", f"::{token}::"


def _escape(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
