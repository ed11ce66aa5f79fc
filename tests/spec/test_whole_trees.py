"""Matching over whole trees, through pathspec, agrees with the selector."""

import contextlib

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from ci_gen.adopt.importer.github import Filter
from ci_gen.runtime.select.match import Paths
from ci_gen.spec.coverage import _remedy
from ci_gen.spec.patterns import PatternError, compile_pattern, matching

PARTS = st.sampled_from(["a", "b", "/a", ".b", "*", "**", "/**/a", "a?", "b+", "[a-b]", "[ab]+", r"\*"])
PATTERNS = st.builds(str.__add__, st.sampled_from(["", "", "!"]), st.lists(PARTS, min_size=1, max_size=7).map("".join))
NAMES = st.lists(st.text("ab.*\n\\", min_size=1, max_size=3), min_size=1, max_size=3).map("/".join)


@settings(max_examples=300)
@given(st.lists(PATTERNS, min_size=1, max_size=3), st.sets(NAMES, max_size=12))
def test_specs_workflows_and_the_selector_agree(patterns, names):
    names = {name for name in names if not name.startswith("./")}  # git has no such path
    assume(not any(pattern.removeprefix("!").startswith("/") for pattern in patterns))  # only specs drop that
    with contextlib.suppress(PatternError):
        expected = Paths(names).claimed([compile_pattern(pattern) for pattern in patterns]).keys()
        assert set(matching(patterns, sorted(names))) == expected
        assert Filter(names).passing({"paths": patterns}, "paths") == expected


@pytest.mark.parametrize(
    ("pattern", "name", "expected"),
    [
        ("*a" * 40 + "[b]", "a" * 200, False),
        ("**/" * 100 + "[b]", "a/" * 50 + "c", False),
        ("a?" * 60 + "a" * 60, "a" * 60, True),
    ],
    ids=["stars", "folders", "options"],
)
def test_no_pattern_hangs(pattern, name, expected):
    assert any(matching([pattern], [name])) == expected
    assert bool(Filter([name]).passing({"paths": pattern}, "paths")) == expected


@pytest.mark.parametrize(
    ("pattern", "remedy"),
    [
        ("src/wrkers/*", "did you mean 'src/workers/*'?"),
        ("src/workers", "did you mean 'src/workers/**'?"),
        ("*.py", "did you mean '**/*.py'?"),
        ("nothing/like/it", "correct it, or remove it"),
    ],
)
def test_a_submodule_does_not_mislead_the_hint_for_a_dead_pattern(pattern, remedy):
    assert _remedy(pattern, ["src/workers/a.py", "vendor/"]) == remedy
