"""Judge from a suite's spec how far a pass of it carries. Whatever is in doubt counts against reuse."""

import re
from typing import Literal

from ci_gen.generate.expressions import texts_in
from ci_gen.spec.document import typed
from ci_gen.spec.model import Data, Project, Stage, Suite

# They decide whether a job starts and what it is called, not what it does.
_AROUND = ("if", "name", "concurrency")
_STEADY = "workspace|repository|repository_owner|server_url|api_url|action_path|job|workflow|token|run_id|run_attempt"
# The parts of an event that a label or an edit leaves as they were.
_SETTLED = r"\.(number|repository|inputs|schedule|head_commit|merge_group|pull_request\.(number|head|base))\b"
_EVENT = re.compile(rf"\bgithub\s*(\.event\b(?!{_SETTLED})|\[|\))", re.IGNORECASE)
_PAYLOAD = re.compile(r"\bGITHUB_EVENT_PATH\b|\bcontext\.payload\b")
_CONTEXT = re.compile(rf"(?<![\w./-])(github\.(?!({_STEADY})\b)|(secrets|vars)\s*[.\[)])", re.IGNORECASE)
_VARIABLES = re.compile(r"\bGITHUB_(REF|HEAD_REF|BASE_REF|EVENT_NAME|SHA|ACTOR)|\bcontext\.(ref|sha|eventName)\b")
_HISTORY = re.compile(r"\bgit\s+(merge-base|(diff|log|rev-list)\b[^\n;&|]*(origin/|\.\.|HEAD[~^]|\$))")
_CLONE = re.compile(r"\bgit\s+(clone|fetch)\b")
_FINDS_CHANGES = re.compile(r"change|filter|diff", re.IGNORECASE)  # in the name of an action
_CHANGE = re.compile(r"\bCI_(CHANGED_FILES|BASE)\b")
_PLAIN_ACTIONS = ("actions/checkout@", "actions/upload-artifact@", "actions/download-artifact@")


class Traits:
    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self._jobs = [stage.environment.github for stage in suite.stages]
        self._actions: list[Data] = [step.action for step in suite.steps if step.action]
        self._actions += [step for job in self._jobs for step in job.get("steps") or () if isinstance(step, dict)]
        own = (step.get("with") for step in self._actions if _uses(step, "actions/checkout@"))
        self._checkouts: list[Data] = [suite.checkout, *(inputs for inputs in own if isinstance(inputs, dict))]
        matrix = [suite.matrix.flags, suite.matrix.cells]
        self._text = "\n".join(texts_in([suite.checkout, matrix, *map(_written, suite.stages)]))
        conditions = [*(step.condition for step in suite.steps), *(step.get("if", "") for step in self._actions)]
        self._conditions = " ".join(map(str, conditions))
        self._expressions = " ".join([*re.findall(r"(?s)\$\{\{.*?\}\}", self._text), self._conditions])

    def reuse(self, project: Project) -> Literal["inputs", "commit", "never"]:
        if self.suite.reuse:
            return "inputs" if project.reuse else "commit"
        if _EVENT.search(self._expressions) or _PAYLOAD.search(self._text) or self._has_only_the_event():
            return "never"  # a label or an edit may be just what it looks at
        if self.suite.reuse is False or not project.reuse or self._publishes() or self._looks_beyond_its_files():
            return "commit"
        return "inputs"

    def _has_only_the_event(self) -> bool:
        """Actions with neither code nor an earlier job to look at, such as a check of the title or the labels."""
        return self._lacks_checkout() and not self.suite.needs and any("uses" in step for step in self._actions)

    def _lacks_checkout(self) -> bool:
        has_own = any("checkout" in str(step.get("uses")) for step in self._actions) or _CLONE.search(self._text)
        return (self.suite.native or self.suite.own_workspace) and not has_own

    def _publishes(self) -> bool:
        may_write = any("write" in text for job in self._jobs for text in texts_in(job.get("permissions")))
        return may_write or any(job.keys() & {"environment", "secrets", "uses"} for job in self._jobs)

    def _looks_beyond_its_files(self) -> bool:
        has_other_code = any(inputs.keys() & {"ref", "repository"} for inputs in self._checkouts)
        compares = any(step.benchmark and step.benchmark.revision for step in self.suite.steps)
        reads = _CONTEXT.search(self._expressions) or _VARIABLES.search(self._text) or _HISTORY.search(self._text)
        return has_other_code or compares or bool(reads) or any(map(self._may_choose_tests, self._actions))

    def _may_choose_tests(self, step: Data) -> bool:
        """An action can read the event unseen. Its name may say so, or a later step's `if` may hang on it."""
        if "uses" not in step or _uses(step, "actions/"):
            return False
        output = rf"\bsteps\.{re.escape(str(step.get('id')))}\.outputs\b(?!\.cache-hit)"
        return bool(_FINDS_CHANGES.search(str(step["uses"])) or re.search(output, self._conditions))

    def partial(self) -> Literal["", "affected", "commands"]:
        if _CHANGE.search(self._text):
            return "commands"
        return "affected" if any(step.tests and step.tests.affected for step in self.suite.steps) else ""

    def gives(self) -> bool:
        has_actions = any("uses" in step and not _uses(step, "actions/checkout@") for step in self._actions)
        return has_actions or bool(self.suite.artifacts) or any(job.keys() & {"outputs", "uses"} for job in self._jobs)

    def takes(self) -> bool:
        downloads = any("download-artifact@" in str(step.get("uses")) for step in self._actions)
        return downloads or "gh run download" in self._text or bool(re.search(r"\bneeds\s*[.\[)]", self._expressions))

    def inherits(self) -> bool:
        is_unclean = any(typed(inputs.get("clean")) in (False, "false") for inputs in self._checkouts)
        return is_unclean or (self._lacks_checkout() and not any("uses" in job for job in self._jobs))

    def caches(self) -> bool:
        has_actions = any("uses" in step and not _uses(step, *_PLAIN_ACTIONS) for step in self._actions)
        return has_actions or any("uses" in job for job in self._jobs)


def _uses(step: Data, *actions: str) -> bool:
    return str(step.get("uses")).startswith(actions)


def _written(stage: Stage) -> list[object]:
    environment = stage.environment
    job = {key: value for key, value in environment.github.items() if key not in _AROUND}
    steps = [vars(step) | {"name": ""} for step in stage.steps]
    return [vars(environment) | {"github": job}, stage.host.labels, steps]
