import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pathspec import PathSpec

from ci_gen.runtime.select import match
from ci_gen.spec.patterns import GitHubPattern, PatternError, compile_pattern, escape


def claims(patterns, path, **options):
    return bool(match.Paths([path]).claimed([compile_pattern(pattern) for pattern in patterns], **options))


def test_githubs_documented_examples(shared):
    for row in json.loads((shared / "github/path-patterns.json").read_text()):
        paths = row["matches"] + row["non_matches"]
        assert [path for path in paths if claims(row["patterns"], path)] == row["matches"]
        assert list(PathSpec.from_lines(GitHubPattern, row["patterns"]).match_files(paths)) == row["matches"]


@pytest.mark.parametrize(
    ("patterns", "path", "expected"),
    [
        (["*.md", "!README.md"], "docs/hello.md", False),
        (["Makefile"], "src/Makefile", False),
        (["*"], "a/b", False),
        (["src/**", "!*.md"], "src/a.md", True),
        (["docs"], "docs/a.md", False),
        (["docs/"], "docs/a.md", True),
        (["docs/"], "x/docs/a.md", False),
        (["docs/*"], "docs/a/b.md", False),
        (["src/**.c"], "src/a/b.c", True),
        (["*.jsx?"], "page.js", True),
        (["a?.c"], "ab.c", False),
        (["v[0-9]+.h"], "v10.h", True),
        ([r"c\+\+/**"], "c++/a", True),
        (["src/**", "!src/docs"], "src/docs/a", True),
        (["/src/**"], "src/a", True),
        (["./src/**"], "src/a", True),
        (["#a"], "#a", True),
        (["a "], "a", False),
        (["src/**/*.c"], "src/a\nb/x.c", True),
        (["a.c"], "a.c\n", False),
        (["src/**"], "srcx/a", False),
        (["a**/b"], "ab", False),
        (["SRC/**"], "src/a", False),
    ],
)
def test_where_gitignore_differs(patterns, path, expected):
    assert claims(patterns, path) == expected


@pytest.mark.parametrize(
    "pattern", ["c++/**", "[!a].c", "src/[a", "*.{c,h}", "", "!", "*?", r"src\a", "a/../b", "[z-a]"]
)
def test_what_github_leaves_undefined_is_refused(pattern):
    with pytest.raises(PatternError):
        compile_pattern(pattern)


@pytest.mark.parametrize(
    ("patterns", "partly", "wholly"),
    [
        (["ext/lib"], True, True),
        (["ext/**"], True, True),
        (["ext/lib/**"], True, True),
        (["ext/lib/*"], True, False),
        (["ext/*"], True, False),
        (["ext/*/src/*.c"], True, False),
        (["**.md"], True, False),
        (["ext/library/**"], False, False),
        (["*.c"], False, False),
        (["ext/**", "!ext/lib/docs/**"], True, False),
        (["ext/**", "!ext/*/**"], False, False),
    ],
)
def test_submodules(patterns, partly, wholly):
    assert (claims(patterns, "ext/lib/"), claims(patterns, "ext/lib/", wholly=True)) == (partly, wholly)


def test_patterns_that_make_regular_expressions_hang():
    assert not claims(["*a" * 40 + "[b]"], "a" * 4000)
    assert not claims(["**/" * 300 + "[b]"], "a/" * 2000 + "c")
    assert claims(["a?" * 200 + "a" * 200], "a" * 200)


@settings(max_examples=500)
@given(
    st.lists(st.sampled_from(["a", "b", "/a", "*", "**", "/**/", "a?", "b+", "[a-b]", "[ab]+", r"\*"]), max_size=6),
    st.text("ab/*\n", max_size=8),
)
def test_the_linear_matcher_agrees_with_re(parts, path):
    try:
        regex = compile_pattern("*" + "".join(parts)).regex
    except PatternError:
        return
    assert match._walk(re.findall(match._ATOM, regex), path)[-1] == bool(re.fullmatch(regex, path, re.DOTALL))


@given(st.text(r"a+*?[]!{},\ é", min_size=1))
def test_an_escaped_name_matches_itself(name):
    assert claims([escape(name)], name)
