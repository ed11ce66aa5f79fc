"""`ci-gen init`: what it writes must generate and run, and must not pass without tests."""

import shutil
import sys

import pytest

from tests.helpers import names

SOURCE = "int main(void) { return %d; }\n"
CMAKE = """\
cmake_minimum_required(VERSION 3.21)
project(demo C)
option(DEMO_BUILD_TESTS "Build the tests" OFF)
option(DEMO_NO_TESTS "Leave out the tests" OFF)
add_executable(t t.c)
enable_testing()
"""
ADD_TEST = "if(DEMO_BUILD_TESTS AND NOT DEMO_NO_TESTS)\nadd_test(NAME t COMMAND t)\nendif()\n"
CONFIGURE = "AC_INIT([demo], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n"
MAKE = "all: t\ncheck: all\n\t./t\n"


def need(*tools):
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"needs {tool}")


def start(repo, files):
    repo.write(files).commit()
    result = repo.json("ci-gen", "init")
    assert repo.run("ci-gen").stderr == ""
    return result


def job(repo, *cell, status=0, suite="core"):
    done = repo.run(f".github/ci-gen/scripts/{suite}.sh", *cell, status=status)
    return done.stdout + done.stderr


def test_cmake(repo):
    need("cmake", "cc")
    assert start(repo, {"CMakeLists.txt": CMAKE + ADD_TEST, "t.c": SOURCE % 0})["build_system"] == "CMake"
    job(repo, "type=debug")
    repo.run("ci-gen", "audit")
    assert ".ci-build" not in repo.git("status", "--porcelain")
    assert "1 test failed" in job(repo.write({"t.c": SOURCE % 1}), "type=debug", status=1)
    assert "no test" in job(repo.write({"CMakeLists.txt": CMAKE}), "type=release", status=1)


def test_autotools(repo):
    need("autoreconf", "automake", "cc")
    files = {"configure.ac": CONFIGURE, "Makefile.am": "check_PROGRAMS = t\nTESTS = t\n", "t.c": SOURCE % 0}
    assert start(repo, files)["build_system"] == "autotools"
    job(repo)
    assert "no test ran" in job(repo.write({"Makefile.am": "check_PROGRAMS = t\n"}), status=1)


def test_make_in_src(repo):
    need("make", "cc")
    assert start(repo, {"src/Makefile": MAKE, "src/t.c": SOURCE % 0, "tools/test_x.py": ""})["build_system"] == "Make"
    job(repo)
    for recipe in ("", "\t@echo no tests yet\n", "\tfor t in $(TESTS); do ./$$t; done\n"):
        assert "no test ran" in job(repo.write({"src/Makefile": f"all: t\ncheck: all\n{recipe}"}), status=1)
    job(repo.write({"src/Makefile": MAKE, "src/t.c": SOURCE % 1}), status=1)


@pytest.mark.parametrize(
    ("said", "status"),
    [
        ("PASSED: 3\nFAILED: 0", 0),
        ("3 tests, 3 passed, 0 failed", 0),
        ("a PASSED\nb FAILED", 1),
        ("3 passed, 1 failed", 1),
        ("PASSED: 0\nFAILED: 0", 1),
        ("0 tests passed", 1),
    ],
)
def test_a_driver_that_prints_verdicts_is_held_to_them(repo, said, status):
    need("make")
    start(repo, {"Makefile": "all:\ntest:\n\t@sh test.sh\n", "test.sh": f"# echo PASSED\necho '{said}'\n"})
    job(repo, status=status)


def test_python(repo, tmp_path):
    """A stand-in for `python3 -m venv` lends this environment's pytest, so that nothing is downloaded."""
    project = "[project]\nname = 'demo'\nversion = '1'\noptional-dependencies = {test = []}\n"
    start(repo, {"pyproject.toml": project, "Makefile": "docs:\n", "tests/test_a.py": "def test_a(): pass\n"})
    python = f'#!/bin/sh\n[ "$2" = pip ] && exec echo "$@"\nexec {sys.executable} "$@"\n'
    venv = f'#!/bin/sh\n[ "$2" = venv ] || exec {sys.executable} "$@"\nmkdir -p $4/bin; cp {tmp_path}/python $4/bin\n'
    for name, text in (("python", python), ("python3", venv)):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    command = f"PATH={tmp_path}:$PATH exec .github/ci-gen/scripts/core.sh"
    assert "pip install pytest --editable .[test]" in repo.run("bash", "-c", command).stdout
    repo.write({"tests/test_a.py": "import pytest\ndef test_a(): pytest.skip('later')\n"})
    done = repo.run("bash", "-c", command, status=1)
    assert "no test ran" in done.stdout + done.stderr


@pytest.mark.parametrize("files", [{}, {"Makefile": "all:\ntest: all\n"}])
def test_with_no_tests_to_find_the_job_fails_and_says_so(repo, files):
    need("make")
    assert "fails until you name" in start(repo, files)["notes"][0]
    assert "no test ran" in job(repo, status=1)


def passes(repo, *args, **options):
    """By job, how many tests passed."""
    jobs = repo.json("ci-run", *args, **options)["jobs"]
    return {job["id"]: job["steps"][-1]["tests"]["passed"] for job in jobs}


def test_each_component_runs_its_own_tests(repo):
    need("cmake")
    files = {f"src/plugins/{name}/a.c": "" for name in ("core", "net", "bare")} | {"third_party/libs/a/a.c": ""}
    files["CMakeLists.txt"] = "project(demo NONE)\nenable_testing()\nadd_test(top true)\n"
    for name in ("core", "net"):
        files[f"src/plugins/{name}/CMakeLists.txt"] = f"add_test({name} true)\n"
        files["CMakeLists.txt"] += f"add_subdirectory(src/plugins/{name})\n"
    result = start(repo, {"README.md": "", "docs/a.txt": "", **files})
    assert result["components"] == ["core", "framework", "net"]
    assert names(repo.plan("--files", "src/plugins/net/a.c", "README.md")) == {"net"}
    assert names(repo.plan("--files", "src/plugins/bare/a.c", "docs/a.txt")) == {"framework"}
    repo.run("ci-gen", "audit")
    assert passes(repo, "net", "framework", "type=debug") == {"net:type=debug": 1, "framework:type=debug": 3}


def test_no_components_that_would_each_run_every_test(repo):
    assert start(repo, {"Makefile": MAKE, "plugins/a/a.c": "", "plugins/b/b.c": ""})["components"] == ["core"]


def placement(repo):
    return {job["id"]: job["host"] for job in repo.plan("--all")["jobs"]}


def test_optional_cuda_gets_a_suite_on_a_held_host_that_may_not_skip(repo):
    need("cmake")
    cmake = """\
        project(demo NONE)
        option(DEMO_EXAMPLES_ENABLE_CUDA "" OFF)
        option(DEMO_ENABLE_CUDA "" OFF)
        enable_testing()
        add_test(cpu true)
        if(DEMO_ENABLE_CUDA)
          add_test(gpu sh -c "exit $STATUS")
          set_tests_properties(gpu PROPERTIES SKIP_RETURN_CODE 77)
        endif()
    """
    start(repo, {"CMakeLists.txt": cmake, "kernel.cu": ""})
    hosts = {"core/cpu:type=debug": "linux", "core/cpu:type=release": "linux", "core/gpu:type=release": "nvidia"}
    assert placement(repo) == hosts
    assert [job["id"] for job in repo.plan("--files", "kernel.cu", "--draft")["held"]] == ["core/gpu:type=release"]
    repo.run("ci-gen", "audit")
    gpu = {"CUDA_VISIBLE_DEVICES": "0"}
    assert passes(repo, "core/gpu", env=gpu | {"STATUS": 0}) == {"core/gpu:type=release": 2}
    assert "max-skipped" in repo.run("ci-run", "core/gpu", env=gpu | {"STATUS": 77}, status=1).stdout


PACKAGE = {"pyproject.toml": "[project]\nname = 'demo'\n", "tests/test_a.py": "", "tests/test_b.py": ""}
TESTED = {"CMakeLists.txt": CMAKE + ADD_TEST}


@pytest.mark.parametrize(
    ("files", "system", "hosts"),
    [
        (PACKAGE | {"demo/op.py": "import triton"}, "Python", {"nvidia"}),
        (PACKAGE | {"CMakeLists.txt": "project(demo CUDA)", "op.cu": ""}, "Python", {"nvidia"}),
        (PACKAGE | {"third_party/op.cu": "", "docs/op.cu": "", "a.py": "chipSet"}, "Python", {"linux"}),
        (PACKAGE | TESTED | {f"test/{n}.cpp": "#include <hip/hip_runtime.h>" for n in "abc"}, "CMake", {"amd"}),
        ({"CMakeLists.txt": "project(demo)", "Makefile": MAKE}, "Make", {"linux"}),
        (TESTED | {"Makefile": MAKE, "configure.ac": CONFIGURE}, "CMake", {"linux"}),
        (PACKAGE | {"demo/op.py": "torch.cuda", "demo/b.py": "torch.cuda", "c.py": "hipMalloc"}, "Python", {"amd"}),
        ({"test_a.py": ""} | {f"src/{n}.rs": "" for n in range(30)}, "no known build system", {"linux"}),
        ({"Makefile": MAKE, "t.cu": ""}, "Make", {"nvidia"}),
    ],
)
def test_the_build_system_and_the_gpu(repo, files, system, hosts):
    assert (start(repo, files)["build_system"], set(placement(repo).values())) == (system, hosts)


def test_the_switch_for_the_gpu_may_be_in_a_library_of_the_project(repo):
    start(repo, TESTED | {"lib/CMakeLists.txt": 'option(LIB_CUDA "Use CUDA" OFF)', "lib/op.cu": ""})
    assert "-DLIB_CUDA=ON" in repo.read("component_specs/_project.yml")


def test_a_switch_for_any_gpu_goes_to_the_usual_vendor_and_is_off_elsewhere(repo):
    options = 'option(DEMO_ENABLE_GPU "" ON)\noption(DEMO_ENABLE_ROCM "" OFF)\n'
    start(repo, {"CMakeLists.txt": CMAKE + options + ADD_TEST, "a.cu": "", "b.cu": "", "c.hip": ""})
    assert set(placement(repo).values()) == {"linux", "nvidia"}
    scripts = {name: repo.read(f".github/ci-gen/scripts/core-{name}.sh") for name in ("cpu", "gpu")}
    assert "_GPU=OFF" in scripts["cpu"] and "_GPU=ON" in scripts["gpu"] and "OFF" not in scripts["gpu"]


def test_a_package_with_a_few_gpu_tests_runs_just_those_on_a_gpu(repo):
    start(repo, PACKAGE | {f"m{n}.py": "" for n in range(30)} | {"tests/test_gpu_add.py": "import cupy"})
    assert placement(repo) == {"core/cpu": "linux", "core/gpu": "nvidia"}
    assert "pytest: tests -k gpu" in repo.read(".github/ci-gen/scripts/core-gpu.sh")


def test_a_component_is_configured_in(repo):
    need("make")
    configure = '#!/bin/sh\n# --with-components\nprintf "all:\\ncheck:\\n\\tenv echo given:$*.\\n" > Makefile\n'
    files = {"configure": configure, "Makefile.in": MAKE, "components/a/a.cu": "", "components/b/b.c": ""}
    for name in "ab":
        files |= {f"components/{name}/tests/Makefile": "", f"components/{name}/tests/own": "#!/bin/sh\ncat Makefile\n"}
    repo.write(files)
    for name in ("configure", "components/a/tests/own", "components/b/tests/own"):
        (repo.root / name).chmod(0o755)
    start(repo, {})
    assert placement(repo) == {"a": "nvidia", "b": "linux", "core": "linux"}
    assert names(repo.plan("--files", "configure")) == {"a", "b", "core"}
    output = job(repo, suite="b")
    assert ("given:--with-components=b." in output, "components/a" in output) == (True, False)
    assert "given:." in job(repo)


def test_folders_that_cannot_be_components(repo):
    result = start(repo, PACKAGE | {"modules/Poll/test_a.py": "", "modules/poll/test_a.py": ""})
    assert result["components"] == ["core"]
    assert "collide" in result["notes"][-1]


@pytest.mark.parametrize(
    ("commands", "branch"),
    [
        (["init -b trunk"], "trunk"),
        (["init -b master", "commit --allow-empty -m a", "switch -c topic"], "master"),
        (["init -b 1.10", "commit --allow-empty -m a", "switch --detach"], "1.10"),
        (
            [
                *("init -b main", "commit --allow-empty -m a", "update-ref refs/remotes/origin/release/2 HEAD"),
                "symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/release/2",
            ],
            "release/2",
        ),
        ([], "main"),
    ],
)
def test_default_branch(repo, commands, branch):
    for command in commands:
        repo.git(*command.split())
    assert repo.json("ci-gen", "init")["default_branch"] == branch
    assert f'"default_branch":"{branch}"' in repo.generate().read(".github/ci-gen/manifest.json")


def test_no_spec_is_overwritten(repo):
    repo.write({"component_specs/mine.yaml": "not: [valid", "Makefile": MAKE})
    assert "specs already (component_specs/mine.yaml)" in repo.run("ci-gen", "init", status=2).stderr
    assert [path.read_text() for path in (repo.root / "component_specs").iterdir()] == ["not: [valid"]


def test_choosing_the_build_system(repo):
    repo.write({"CMakeLists.txt": CMAKE, "Makefile": MAKE})
    assert "no python project" in repo.run("ci-gen", "init", "--build-system", "python", status=2).stderr
    assert repo.json("ci-gen", "init", "--build-system", "make")["build_system"] == "Make"
