"""Judge from a suite's spec how far a pass of it carries. Whatever is in doubt counts against reuse."""

import re
from typing import Literal

from ci_gen.generate.expressions import texts_in
from ci_gen.spec.model import Data, Project, Stage, Suite

# They decide whether a job starts and what it is called, not what it does.
_AROUND = ("if", "name", "concurrency")
_STEADY = "workspace|repository|repository_owner|server_url|api_url|action_path|job|workflow|token|run_id|run_attempt"
_EVENT = re.compile(r"\bgithub\s*(\.event\b|\[|\))", re.IGNORECASE)
_CONTEXT = re.compile(rf"(?<![\w./-])(github\.(?!({_STEADY})\b)|(secrets|vars)\s*[.\[)])", re.IGNORECASE)
_VARIABLES = re.compile(r"\bGITHUB_(REF|HEAD_REF|BASE_REF|EVENT_NAME|SHA|ACTOR)")
_CHANGE = re.compile(r"\bCI_(CHANGED_FILES|BASE)\b")
_PLAIN_ACTIONS = ("actions/checkout@", "actions/upload-artifact@", "actions/download-artifact@")


class Traits:
    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self._jobs = [stage.environment.github for stage in suite.stages]
        self._actions: list[Data] = [step.action for step in suite.steps if step.action]
        self._actions += [step for job in self._jobs for step in job.get("steps") or () if isinstance(step, dict)]
        self._text = "\n".join(texts_in([suite.checkout, suite.matrix.flags, *map(_written, suite.stages)]))
        conditions = (f"${{{{ {action['if']} }}}}" for action in self._actions if "if" in action)
        self._expressions = " ".join([*re.findall(r"(?s)\$\{\{.*?\}\}", self._text), *conditions])

    def reuse(self, project: Project) -> Literal["inputs", "commit", "never"]:
        if self.suite.reuse:
            return "inputs" if project.reuse else "commit"
        if _EVENT.search(self._expressions) or "GITHUB_EVENT_PATH" in self._text:
            return "never"  # a label or an edit may be just what it looks at
        if self._tears_down():
            return "never"
        if self.suite.reuse is False or not project.reuse or self._publishes() or self._looks_beyond_its_files():
            return "commit"
        return "inputs"

    def _tears_down(self) -> bool:
        """Whatever happens, it hands an earlier job's outputs to an action, as to give back a rented runner."""
        inputs = " ".join(texts_in([step.get("with") for step in self._actions if not _uses(step, *_PLAIN_ACTIONS)]))
        is_always = any("always()" in str(job.get("if")) for job in self._jobs)
        return is_always and bool(re.search(r"\bneeds\.[\w-]+\.outputs\b", inputs))

    def _publishes(self) -> bool:
        may_write = any("write" in text for job in self._jobs for text in texts_in(job.get("permissions")))
        return may_write or any(job.keys() & {"environment", "secrets", "uses"} for job in self._jobs)

    def _looks_beyond_its_files(self) -> bool:
        checkouts = [self.suite.checkout]
        checkouts += [step.get("with") or {} for step in self._actions if _uses(step, "actions/checkout@")]
        has_other_code = any("ref" in inputs or "repository" in inputs for inputs in checkouts)
        compares = any(step.benchmark and step.benchmark.revision for step in self.suite.steps)
        return has_other_code or compares or bool(_CONTEXT.search(self._expressions) or _VARIABLES.search(self._text))

    def partial(self) -> Literal["", "affected", "commands"]:
        if _CHANGE.search(self._text):
            return "commands"
        return "affected" if any(step.tests and step.tests.affected for step in self.suite.steps) else ""

    def gives(self) -> bool:
        has_actions = any("uses" in step and not _uses(step, "actions/checkout@") for step in self._actions)
        return has_actions or bool(self.suite.artifacts) or any(job.keys() & {"outputs", "uses"} for job in self._jobs)

    def takes(self) -> bool:
        downloads = any(_uses(step, "actions/download-artifact@") for step in self._actions)
        return downloads or bool(re.search(r"\bneeds\s*[.\[)]", self._expressions))

    def caches(self) -> bool:
        has_actions = any("uses" in step and not _uses(step, *_PLAIN_ACTIONS) for step in self._actions)
        return has_actions or any("uses" in job for job in self._jobs)


def _uses(step: Data, *actions: str) -> bool:
    return str(step.get("uses")).startswith(actions)


def _written(stage: Stage) -> list[object]:
    environment = stage.environment
    job = {key: value for key, value in environment.github.items() if key not in _AROUND}
    steps = [[step.run, step.action, step.env, step.tests and step.tests.arguments] for step in stage.steps]
    return [job, environment.env, environment.setup, environment.image, steps]
