"""Build hosts, and what hosts and suites can both set."""

from ci_gen.runtime.core.cells import MATRIX_VALUE
from ci_gen.runtime.core.console import suggest
from ci_gen.runtime.job.definition import Requires
from ci_gen.spec.diagnostics import Problems
from ci_gen.spec.document import Text, flag_or_text, given, listed, text, whole, words
from ci_gen.spec.model import Environment, Host
from ci_gen.spec.steps import build_env, check_no_expression
from ci_gen.spec.templates import Spec

NO_HOST = Host(name="github")  # for a job passed through with its own `runs-on` or `uses`
_JOB_KEYS = """cache-mode concurrency container continue-on-error defaults env environment if name outputs permissions
    runs-on secrets services snapshot steps strategy timeout-minutes uses with""".split()  # noqa: SIM905


def build_host(name: Text, spec: Spec, problems: Problems) -> Host:
    environment = build_environment(spec, problems)
    labels = tuple(listed(spec.get("labels")))
    if not labels and "runs-on" not in environment.github:
        problems.add(name.at, f"the host '{name}' has no labels", "add its runners' labels: [self-hosted, ...]")
    requires = given(spec.get("requires"))
    offline = flag_or_text(spec.get("offline", False))
    return Host(
        name=name,
        labels=labels,
        environment=environment,
        requires=Requires(
            devices=tuple(listed(requires.get("devices"))),
            commands=tuple(listed(requires.get("commands"))),
            gpus=whole(requires.get("gpus")) or 0,
        ),
        gpu_vendor=spec.get("gpu-vendor"),
        scheduler=spec.get("scheduler", ""),
        placement={key: given(spec[key]) for key in ("slurm", "htcondor") if key in spec},
        python=spec.get("python", ""),
        hold=spec.get("hold", ""),
        offline="" if offline is False else "no reason is given" if offline in (True, "") else spec["offline"],
    )


def build_environment(spec: Spec, problems: Problems) -> Environment:
    check_no_expression(listed(spec.get("setup")), problems)
    github = given(spec.get("github"))
    for key in github:
        if key == "needs":
            problems.add(key.at, "`needs` cannot be passed through", "write it beside `host`, so that it is selected")
        elif key not in _JOB_KEYS:
            problems.add(key.at, f"'{key}' is not a key of a GitHub job", suggest(key, _JOB_KEYS))
        elif key in ("env", "outputs", "strategy") and not isinstance(github[key], dict):
            problems.add(key.at, f"'{key}' has the wrong type", "write keys and values")
        elif key in ("if", "name", "uses") and not isinstance(github[key], str):
            problems.add(key.at, f"'{key}' has the wrong type", "write text; a leading [ or { needs quotes")
    return Environment(
        modules=tuple(module for entry in listed(spec.get("modules")) for module in _module_names(entry)),
        setup=tuple(listed(spec.get("setup"))),
        env=build_env(spec.get("env"), problems),
        image=spec.get("image"),
        container_options=words(spec.get("container-options"), problems),
        known_failures=tuple(listed(spec.get("known-failures"))),
        ccache=flag_or_text(spec.get("ccache")),
        scheduler_options=tuple(listed(spec.get("scheduler-options"))),
        github=github,
    )


def _module_names(entry: Text) -> list[Text]:
    unspaced = MATRIX_VALUE.sub(r"${{matrix.\1}}", entry)
    return [text(name, entry.at) for name in unspaced.split()]


def combine(host: Environment, suite: Environment) -> Environment:
    ccache = suite.ccache
    if ccache is None or (ccache is True and host.ccache):  # the host may name the folder
        ccache = host.ccache
    return Environment(
        modules=host.modules + suite.modules,
        setup=host.setup + suite.setup,
        env=host.env | suite.env,
        image=host.image if suite.image is None else suite.image,
        container_options=host.container_options + suite.container_options,
        known_failures=host.known_failures + suite.known_failures,
        ccache=ccache,
        scheduler_options=host.scheduler_options + suite.scheduler_options,
        github=host.github | suite.github,
    )
