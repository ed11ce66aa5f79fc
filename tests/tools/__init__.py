"""Fixtures for the real tools that the tests run against.

`.ci/install` installs the tools. A fixture skips its test when a tool is missing, and CI_GEN_NO_SKIPS=1 makes every
skip a failure.

    actions.py      lint_workflows, act
    containers.py   engine
    hosts.py        python39, lmod, environment_modules, ccache, compute_sanitizer
    schedulers.py   slurm, htcondor
"""

import os

import pytest

pytest_plugins = ["tests.tools.actions", "tests.tools.containers", "tests.tools.hosts", "tests.tools.schedulers"]


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return refuse_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return refuse_skip((yield))


def refuse_skip(report):
    if os.environ.get("CI_GEN_NO_SKIPS") and report.skipped and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"{reason} (CI_GEN_NO_SKIPS allows no skip)"
    return report
