"""A few read-only calls to GitHub's REST API."""

from __future__ import annotations

import json
import os
import time
from http.client import HTTPException
from typing import Any
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from ..core.git import Unknown

MAX_CALLS = 30  # the token gets 1,000 an hour for the whole repository
MAX_BYTES = 16 << 20
TIMEOUT_S = 15  # for one call
BUDGET_S = 90  # for all of them

# What an answer of another shape than GitHub describes leads to.
MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError)


class Api:
    """Every failure raises Unknown, and no call is tried twice."""

    def __init__(self) -> None:
        self.repository = os.environ["GITHUB_REPOSITORY"]
        self._calls, self._deadline = 0, time.monotonic() + BUDGET_S

    def get(self, path: str, **query: object) -> Any:
        return json.loads(self.read(f"{path}?{urlencode(query)}" if query else path))

    def read(self, path: str) -> bytes:
        self._calls += 1
        if self._calls > MAX_CALLS or time.monotonic() > self._deadline:
            raise Unknown(f"the limit of {MAX_CALLS} calls or {BUDGET_S} s was reached")
        url = f"{os.environ['GITHUB_API_URL']}/repos/{self.repository}/{path}"
        request = Request(url, headers={"Accept": "application/vnd.github+json"})
        # An artifact is served from another host, which must not get the token.
        request.add_unredirected_header("Authorization", f"Bearer {os.environ['GITHUB_TOKEN']}")
        try:
            with urlopen(request, timeout=TIMEOUT_S) as reply:
                data: bytes = reply.read(MAX_BYTES + 1)
        except (OSError, HTTPException) as error:
            raise Unknown(f"GitHub's API: {error}") from None
        if len(data) > MAX_BYTES:
            raise Unknown(f"GitHub's API sent over {MAX_BYTES >> 20} MiB")
        return data
