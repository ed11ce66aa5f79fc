"""Which CTest tests a change reaches, in real builds by both generators."""

import os
import random
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from ci_gen.runtime.job.affected.cmake import configure, load
from tests.helpers import CHECKOUT, Repo
from tests.tools.system import program

MAIN = "int main(void) { return 0; }\n"
HEAD = "cmake_minimum_required(VERSION 3.20)\nproject(p {})\nenable_testing()\n"


def calls(function):
    return f"int {function}(void);\nint main(void) {{ return {function}(); }}\n"


def returns(function, header):
    return f'#include "{header}"\nint {function}(void) {{ return {function.upper()}; }}\n'


LIBRARY = {
    "CMakeLists.txt": HEAD.format("C")
    + """
    function(read_version header)
      file(STRINGS "${header}" version)
    endfunction()
    read_version(${PROJECT_SOURCE_DIR}/src/version.h)
    configure_file(src/config.h.in config.h)
    file(COPY tests/copied DESTINATION .)
    add_subdirectory(src)
    add_subdirectory(tests)
    add_custom_target(version ALL COMMAND sh ${PROJECT_SOURCE_DIR}/version.sh ${PROJECT_SOURCE_DIR})
    add_custom_target(format COMMAND true DEPENDS notes.txt src/core.c)
    """,
    "src/CMakeLists.txt": """
    include_directories(${CMAKE_CURRENT_BINARY_DIR} ${PROJECT_BINARY_DIR})
    add_library(core SHARED core.c)
    set_target_properties(core PROPERTIES VERSION 1.2 SOVERSION 1)
    add_library(upper STATIC upper.c)
    target_link_libraries(upper PRIVATE core)
    add_library(parts OBJECT parts.c)
    add_executable(emit emit.c)
    add_custom_command(OUTPUT table.h spare.h VERBATIM DEPENDS table.txt
      COMMAND emit ${CMAKE_CURRENT_SOURCE_DIR}/table.txt ${CMAKE_CURRENT_SOURCE_DIR}/undeclared.h > table.h
      COMMAND touch spare.h
      COMMAND echo table.h: ../../src/rows.txt > table.d DEPFILE table.d)
    add_library(table STATIC table.c table.h)
    add_library(plugin MODULE plugin.c)
    add_library(versioned SHARED versioned.c)
    set_target_properties(versioned PROPERTIES VERSION 1.2)
    add_custom_command(TARGET versioned POST_BUILD COMMAND cp $<TARGET_FILE:versioned> copy)
    add_library(unbuilt EXCLUDE_FROM_ALL unbuilt.c)
    add_custom_command(OUTPUT made.dat COMMAND cp ${CMAKE_CURRENT_SOURCE_DIR}/seed.txt made.dat DEPENDS seed.txt)
    add_custom_target(made ALL DEPENDS made.dat)
    """,
    "tests/CMakeLists.txt": """
    set(here ${CMAKE_CURRENT_SOURCE_DIR})
    foreach(name core upper parts table)
      add_executable(test_${name} test_${name}.c)
      target_link_libraries(test_${name} ${name})
      add_test(NAME ${name} COMMAND test_${name})
    endforeach()
    foreach(name idle reader jit prepare tidy writer spawner hooked example)
      add_executable(${name} ${name}.c)
    endforeach()
    target_compile_definitions(jit PRIVATE KERNEL="${here}/kernel.h")
    target_link_libraries(example versioned)
    add_custom_command(TARGET hooked POST_BUILD COMMAND hooked)
    add_executable(wrapped wrapped.c)
    set_target_properties(wrapped PROPERTIES RUNTIME_OUTPUT_DIRECTORY apart)
    add_executable(beside beside.c)
    set_target_properties(beside PROPERTIES RUNTIME_OUTPUT_DIRECTORY apart)

    add_test(NAME launched COMMAND ${CMAKE_COMMAND} -E env A=1 timeout 9 $<TARGET_FILE:test_parts>)
    add_test(NAME argument COMMAND reader --input=${here}/data/case.in)
    add_test(NAME expected COMMAND reader ${here}/data/case.out)
    add_test(NAME listed COMMAND reader "${here}/lists/a list.txt" ${here}/copied/both.txt)
    add_test(NAME variable COMMAND reader)
    set_tests_properties(variable PROPERTIES ENVIRONMENT "A=1;INPUT=${here}/data/variable.txt")
    add_test(NAME required COMMAND reader)
    set_tests_properties(required PROPERTIES REQUIRED_FILES ${here}/data/required.txt)
    add_test(NAME inside COMMAND idle WORKING_DIRECTORY ${here}/data)
    add_test(NAME at_top COMMAND idle WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    add_test(NAME jit COMMAND jit)

    add_test(NAME setup COMMAND prepare)
    add_test(NAME user COMMAND test_table)
    add_test(NAME other_user COMMAND idle)
    add_test(NAME cleanup COMMAND ${CMAKE_COMMAND} -E rm -f nothing)
    set_tests_properties(setup PROPERTIES FIXTURES_SETUP store)
    set_tests_properties(user other_user PROPERTIES FIXTURES_REQUIRED store)
    set_tests_properties(cleanup PROPERTIES FIXTURES_CLEANUP store)
    add_test(NAME before COMMAND tidy)
    add_test(NAME after COMMAND idle)
    set_tests_properties(after PROPERTIES DEPENDS before)
    add_test(NAME encode COMMAND writer scratch.bin)
    add_test(NAME decode COMMAND idle scratch.bin)

    add_test(NAME wrapped COMMAND sh ${here}/runner.sh $<TARGET_FILE:wrapped>)
    add_test(NAME script COMMAND sh ${here}/script.sh emit)
    add_test(NAME compiles COMMAND sh ${here}/compiles.sh $<TARGET_FILE:wrapped>)
    add_test(NAME imports COMMAND sh ${here}/runner.sh $<TARGET_FILE:wrapped>)
    set_tests_properties(imports PROPERTIES ENVIRONMENT PYTHONPATH=/elsewhere)
    add_test(NAME builds COMMAND ${CMAKE_COMMAND} --build . --target help)
    add_test(NAME after_build COMMAND idle)
    set_tests_properties(after_build PROPERTIES DEPENDS builds)
    add_test(NAME spawns COMMAND spawner)
    set_tests_properties(core upper parts table PROPERTIES LABELS unit)
    """,
    "notes.txt": "",
    "version.sh": 'git -C "$1" describe --always || true\n',
    "src/config.h.in": "",
    "src/version.h": "",
    "src/core.c": '#include "config.h"\n#include "version.h"\n' + returns("core", "core.h"),
    "src/core.h": "#define CORE 0\n",
    "src/upper.c": "int core(void);\nint upper(void) { return core(); }\n",
    "src/parts.c": '#include "undeclared.h"\n#include "../tests/kernel.h"\n' + returns("parts", "odd $ name.h"),
    "src/odd $ name.h": "#define PARTS 0\n",
    "src/emit.c": '#include <stdio.h>\nint main(void) { puts("#define TABLE 0"); }\n',
    "src/table.c": returns("table", "table.h"),
    "src/plugin.c": "int plugin;\n",
    "src/versioned.c": "int versioned;\n",
    "src/unbuilt.c": "int unbuilt;\n",
    **dict.fromkeys(["src/table.txt", "src/rows.txt", "src/undeclared.h", "src/seed.txt", "tests/copied/both.txt"], ""),
    **{f"tests/test_{name}.c": calls(name) for name in ("core", "upper", "parts", "table")},
    **{f"tests/{name}.c": MAIN for name in ("idle", "reader", "prepare", "writer", "hooked", "example")},
    "tests/wrapped.c": MAIN,
    "tests/beside.c": MAIN,
    "tests/jit.c": '#include <stdio.h>\nint main(void) { return !fopen(KERNEL, "r"); }\n',
    "tests/kernel.h": '#include "math.h"\n',
    "tests/math.h": "",
    "tests/tidy.c": "#include <math.h>\n" + MAIN,
    # In the table of names, `system` is only the end of `use_system`.
    "tests/spawner.c": '#include <stdlib.h>\nint use_system(void) { return system("true"); }\n' + MAIN,
    "tests/runner.sh": '# make sure that it passes\n. "$(dirname "$0")/common.sh"\n"$1"\n',
    "tests/common.sh": "./test_upper\n",
    "tests/script.sh": "",
    "tests/compiles.sh": "cc --version\n",
    "tests/lists/a list.txt": "variable.txt\n",
    **{f"tests/data/{name}": "" for name in ("case.in", "case.out", "variable.txt", "required.txt", "unnamed.txt")},
}
TINY = {
    "CMakeLists.txt": HEAD.format("C")
    + """
    foreach(name a b)
      add_executable(${name}_test ${name}.c)
      add_test(NAME ${name} COMMAND ${name}_test)
    endforeach()
    """,
    "a.c": '#include "a.h"\n' + MAIN,
    "a.h": "",
    "b.c": MAIN,
}


def run(argv, cwd):
    done = subprocess.run(argv, cwd=cwd, capture_output=True)
    return done.stdout if done.returncode == 0 else None


def build(folder, files, generator, *options):
    for tool in ("cmake", "cc", "make" if generator == "Unix Makefiles" else "ninja"):
        program(tool)
    project = Repo(folder, files)
    project.run("cmake", "-B", "build", "-G", generator, *options)
    project.run("cmake", "--build", "build")
    return project


def graph_of(project, *arguments):
    return load(project.root, project.root, ["--test-dir", "build", *arguments], run)


def reached(graph, *changed):
    reach = graph.reach(changed)
    assert not reach.everything
    return set(reach.chains)


@contextmanager
def edited(path):
    """The file is newer than the build for a while."""
    before = path.stat()
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + 10**12))
    try:
        yield
    finally:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@contextmanager
def replaced(path, content=None):
    aside = path.rename(path.with_name("aside"))
    if content is not None:
        path.write_bytes(content)
    try:
        yield
    finally:
        aside.replace(path)


@pytest.fixture(scope="module", params=["Ninja", "Unix Makefiles"])
def generator(request):
    return request.param


@pytest.fixture(scope="module")
def library(generator, tmp_path_factory):
    return build(tmp_path_factory.mktemp("cmake") / "my library", LIBRARY, generator)


@pytest.fixture(scope="module")
def graph(library):
    return graph_of(library)


@pytest.mark.parametrize(
    ("changed", "tests"),
    [
        ("src/core.c", "core upper wrapped"),
        ("src/core.h", "core upper wrapped"),
        ("src/upper.c", "upper wrapped"),
        ("src/odd $ name.h", "parts launched"),
        ("tests/test_core.c", "core"),
        ("tests/example.c", ""),
        # Through a generated header, and on to the fixture of a test that is reached.
        ("src/emit.c", "table user setup cleanup"),
        ("src/table.txt", "table user setup cleanup at_top"),
        ("src/rows.txt", "table user setup cleanup at_top"),
        ("src/undeclared.h", "table user setup cleanup parts launched"),
        # Named in a command or a property, by such a file, or by a program.
        ("tests/data/case.out", "argument expected inside at_top"),
        ("tests/lists/a list.txt", "listed at_top"),
        ("tests/data/variable.txt", "variable listed inside at_top"),
        ("tests/data/required.txt", "required inside at_top"),
        ("tests/kernel.h", "jit parts launched"),
        ("tests/math.h", "jit parts launched"),
        ("tests/runner.sh", "wrapped at_top"),
        ("tests/wrapped.c", "wrapped"),
        ("tests/beside.c", "wrapped"),
        # Tests that need each other.
        ("tests/prepare.c", "setup user other_user cleanup"),
        ("tests/tidy.c", "before after"),
        ("tests/writer.c", "encode decode"),
    ],
)
def test_a_change_reaches_the_tests_that_use_it(graph, changed, tests):
    assert reached(graph, changed) == set(tests.split())


def test_the_chain_leads_from_the_file_to_the_test(graph):
    chain = graph.reach(["src/table.txt"]).chains["table"]
    assert chain == ("src/table.txt", "build/src/table.h", "build/src/libtable.a", "build/tests/test_table", "table")


def test_what_cannot_be_followed_always_runs(graph):
    assert graph.reach([]).always == {
        "script": "it runs the script tests/script.sh",
        "compiles": "its script tests/compiles.sh uses cc",
        "imports": "it runs a script with PYTHONPATH",
        "builds": "it runs cmake, which cannot be followed",
        "after_build": "it depends on builds, and it runs cmake, which cannot be followed",
        "spawns": "build/tests/spawner starts other programs",
    }


@pytest.mark.parametrize(
    ("changed", "why"),
    [
        ("CMakeLists.txt", "is read by CMake"),
        ("src/config.h.in", "is read by CMake"),
        ("src/version.h", "may be read by CMake"),
        ("tests/copied/both.txt", "may be read by CMake"),
        ("src/deleted.c", "is gone"),
        ("src/", "is a submodule"),
        ("tests/data/unnamed.txt", "is not among the files"),
        ("notes.txt", "is not among the files"),
        ("src/unbuilt.c", "is not among the files"),
        ("tests/script.sh", "is not among the files"),
        ("src/plugin.c", "reaches build/src/libplugin.so, which any test may load"),
        ("src/seed.txt", "reaches build/src/made.dat, which any test may read"),
        ("src/versioned.c", "reaches the build commands of build/src/libversioned.so.1.2"),
        ("tests/hooked.c", "reaches the build commands of build/tests/hooked"),
    ],
)
def test_unknown_means_everything(graph, changed, why):
    assert graph.reach(["src/upper.c", changed]).everything.startswith(f"{changed} {why}")


def test_several_changes_reach_all_that_each_does(graph):
    files = [name for name in LIBRARY if not graph.reach([name]).everything]
    for seed in range(30):
        some = random.Random(seed).sample(files, 3)
        assert reached(graph, *some) == set().union(*(reached(graph, name) for name in some))


def test_a_header_newer_than_the_build_may_hide_its_namesake(library):
    with edited(library.root / "tests/math.h"):
        assert reached(graph_of(library), "tests/math.h") == {"jit", "parts", "launched", "before", "after"}


def test_only_the_changed_files_may_be_newer_than_the_build(library):
    with edited(library.root / "src/core.h"):
        graph = graph_of(library)
    assert reached(graph, "src/core.h") == {"core", "upper", "wrapped"}
    assert graph.reach(["src/upper.c"]).everything == "the build is out of date: src/core.h changed after it"
    with edited(library.root / "src/CMakeLists.txt"):
        assert graph_of(library).reach([]).everything == "src/CMakeLists.txt changed after CMake last ran"


@pytest.mark.parametrize("missing", ["tests/test_core", "src/libupper.a", "src/CMakeFiles/core.dir/core.c.o"])
def test_an_unfinished_build_runs_everything(library, missing):
    with replaced(library.root / "build" / missing):
        assert graph_of(library).reach(["tests/idle.c"]).everything.startswith("the build is not finished")


def test_lost_dependency_data_runs_everything(library, generator):
    path = library.root / "build" / (".ninja_deps" if generator == "Ninja" else "src/CMakeFiles/core.dir/core.c.o.d")
    whole = path.read_bytes()
    for content in (None, b"", b"rubbish", whole[:19]):
        with replaced(path, content):
            assert graph_of(library).reach(["tests/idle.c"]).everything


def test_the_build_tree_is_left_as_it_was(library):
    def state():
        files = (path for path in library.root.rglob("*") if path.is_file() and "Testing" not in path.parts)
        return {path: path.stat().st_mtime_ns for path in files}

    before = state()
    assert graph_of(library, "--output-junit", "report.xml", "-O", "log.txt").tests
    assert graph_of(library, "-T", "Build").reach([]).everything == "ctest cannot list its tests under -T"
    assert state() == before


def test_ctest_chooses_the_tests(library):
    presets = """{"version": 3, "configurePresets": [{"name": "p", "binaryDir": "build"}],
        "testPresets": [{"name": "p", "configurePreset": "p", "filter": {"include": {"label": "unit"}}}]}"""
    library.write({"CMakePresets.json": presets})
    for directory, arguments in ((".", ["--preset", "p"]), ("build/tests", ["-L", "unit"])):
        graph = load(library.root, directory, arguments, run)
        assert graph.tests == ("core", "upper", "parts", "table")
        assert reached(graph, "src/core.c") == {"core", "upper"}


def test_the_root_may_be_reached_through_a_link(library, tmp_path):
    (tmp_path / "link").symlink_to(library.root)
    assert reached(graph_of(Repo(tmp_path / "link")), "tests/test_core.c") == {"core"}


def test_a_build_of_another_checkout_is_not_trusted(library, tmp_path):
    copy = Repo(shutil.copytree(library.root, tmp_path / "copy", symlinks=True))
    assert "was configured elsewhere" in graph_of(copy).reach(["src/core.c"]).everything
    assert "is of another checkout" in load(copy.root, library.root / "build", [], run).reach([]).everything


def test_without_a_build_everything_runs(tmp_path):
    program("ctest")
    graph = graph_of(Repo(tmp_path, TINY))
    assert graph.tests == ()
    assert graph.reach(["a.c"]).everything.endswith("configure and build first")


def test_each_configuration_has_its_own_data(tmp_path):
    shared = "add_custom_command(OUTPUT made COMMAND b_test > made)\nadd_custom_target(maker ALL DEPENDS made)\n"
    project = build(tmp_path, {**TINY, "CMakeLists.txt": TINY["CMakeLists.txt"] + shared}, "Ninja Multi-Config")
    assert reached(graph_of(project, "-C", "Debug"), "a.h") == {"a"}
    assert "not finished" in graph_of(project, "-C", "Release").reach(["a.h"]).everything


def test_a_second_build_keeps_the_data(tmp_path, generator, python39):
    project = build(tmp_path, TINY, generator)
    project.write({"b.c": TINY["a.c"]}).run("cmake", "--build", "build")
    script = (
        "import subprocess; from ci_gen.runtime.job.affected.cmake import load;"
        "graph = load('.', 'build', [], lambda argv, cwd: subprocess.check_output(argv, cwd=cwd));"
        "print(*graph.reach(['a.h']).chains)"
    )
    assert project.run(python39, "-Bc", script, env={"PYTHONPATH": CHECKOUT}).stdout == "a b\n"


def test_what_the_build_does_not_record(tmp_path, generator):
    files = {
        "CMakeLists.txt": TINY["CMakeLists.txt"]
        + """
        foreach(name loader lister raw foreign kernel numbered)
          add_executable(${name} ${name}.c)
          add_test(NAME ${name} COMMAND ${name})
        endforeach()
        add_library(shared SHARED shared.c)
        target_link_libraries(b_test shared)
        target_link_libraries(loader ${CMAKE_DL_LIBS})
        target_compile_definitions(lister PRIVATE TOP="${PROJECT_SOURCE_DIR}")
        add_library(early STATIC early.c)
        file(WRITE ${PROJECT_BINARY_DIR}/libearly.a "!<arch>\\n")
        target_link_libraries(raw -L${PROJECT_BINARY_DIR} -learly)
        target_link_libraries(foreign ${PROJECT_SOURCE_DIR}/libforeign.a)
        add_custom_command(OUTPUT kernel.o DEPENDS device.c COMMAND cc -c ${PROJECT_SOURCE_DIR}/device.c -o kernel.o)
        add_custom_command(OUTPUT made.h COMMAND sh ${PROJECT_SOURCE_DIR}/emit.py)
        target_sources(kernel PRIVATE kernel.o made.h)
        target_compile_definitions(numbered PRIVATE FORM="${PROJECT_SOURCE_DIR}/cases/n%d.txt")
        add_test(NAME extra COMMAND raw extra.dat)
        add_test(NAME case COMMAND a_test ${PROJECT_SOURCE_DIR}/cases/n1.txt ${PROJECT_SOURCE_DIR}/helper.py)
        """,
        "loader.c": "#include <dlfcn.h>\nint main(int n, char **names) { return !dlopen(names[1], RTLD_NOW); }\n",
        "lister.c": "#include <dirent.h>\nint main(void) { return !opendir(TOP); }\n",
        "numbered.c": "#include <stdio.h>\nint main(int n, char **names) { return sprintf(*names, FORM, n); }\n",
        "emit.py": ": import helper\ntouch made.h extra.dat\n",
        **dict.fromkeys(["helper.py", "cases/n1.txt"], ""),
        "device.c": '#include "device.h"\n',
        "device.h": '#include "a.h"\n',
        "libforeign.a": "!<arch>\n",
        **dict.fromkeys(["raw.c", "foreign.c"], MAIN),
        "kernel.c": '#include "build/made.h"\n' + MAIN,
        **dict.fromkeys(["shared.c", "early.c"], "int value;\n"),
    }
    graph = graph_of(build(tmp_path, {**TINY, **files}, generator))
    assert reached(graph, "shared.c") == {"b", "loader", "lister"}
    assert reached(graph, "early.c") == {"raw", "extra", "lister"}
    assert reached(graph, "a.h") == {"a", "case", "foreign", "kernel", "extra", "lister"}
    assert reached(graph, "cases/n1.txt") == {"case", "numbered", "lister"}
    assert reached(graph, "helper.py") == {"case", "kernel", "extra", "foreign", "lister"}


def test_fortran_modules(tmp_path, generator):
    program("gfortran")
    files = {
        "CMakeLists.txt": HEAD.format("Fortran")
        + """
        add_library(constants OBJECT constants.f90)
        add_library(middle OBJECT middle.F90)
        target_link_libraries(middle PRIVATE constants)
        add_executable(user user.f90 $<TARGET_OBJECTS:middle>)
        add_executable(other other.f90)
        target_include_directories(other PRIVATE .)
        add_test(NAME user COMMAND user)
        add_test(NAME other COMMAND other)
        """,
        "constants.f90": "module constants\ninclude 'n.inc'\nend module\n",
        "n.inc": "integer, parameter :: n = 0\n",
        "middle.F90": '#include "macros.h"\ninteger function f()\nuse constants\nf = n\nend function\n',
        "macros.h": "",
        "user.f90": "integer f\nif (f() /= 0) stop 1\nend\n",
        "other.f90": "include 'n.inc'\nend\n",
    }
    graph = graph_of(build(tmp_path, files, generator))
    assert reached(graph, "n.inc") == {"user", "other"}
    assert reached(graph, "constants.f90") == reached(graph, "macros.h") == {"user"}
    assert not graph.reach([]).always


def test_discovered_tests(tmp_path, generator):
    """The program lists its tests as GoogleTest does, and takes a second less to compile."""
    files = {
        "CMakeLists.txt": TINY["CMakeLists.txt"] + "include(GoogleTest)\ngtest_discover_tests(b_test)\n",
        "b.c": '#include <stdio.h>\nint main(void) { puts("Suite.\\n  One\\n  Two"); }\n',
    }
    graph = graph_of(build(tmp_path, {**TINY, **files}, generator))
    assert reached(graph, "b.c") == {"b", "Suite.One", "Suite.Two"}
    assert reached(graph, "a.h") == {"a"}


@pytest.mark.parametrize(
    "text",
    [
        'file(READ "${CMAKE_CURRENT_SOURCE_DIR}/include/version.h" text)',
        'FILE (STRINGS include/version.h lines # (a comment\n REGEX "^#define (A|B)")',
        "set(header include/version.h)\nfile(SHA256 ${header} digest)",
        "file(GLOB all include/*.h)\nforeach(one IN LISTS all)\nfile(READ ${one} text)\nendforeach()",
        "macro(parse name)\nfile(READ include/${name}.h text)\nendmacro()",
        "file(GLOB all include/*)\nfile(COPY ${all} DESTINATION .)",
        "function(f)\ncmake_parse_arguments(f x y z)\nfile(READ ${f_FILE} text)\nendfunction()\nf(FILE version.h)",
        "execute_process(COMMAND grep MAJOR include/version.h OUTPUT_VARIABLE major)",
    ],
)
def test_files_that_cmake_reads_without_a_record(tmp_path, text):
    listfile = Path(tmp_path, "CMakeLists.txt")
    listfile.write_text(f"add_library(core core.c)\n{text}\n")
    pattern = configure.unrecorded([str(listfile)])
    assert pattern.match("/p/include/version.h")
    assert not pattern.match("/p/core.c")
