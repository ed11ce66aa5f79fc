"""The compiler cache, with real ccache and compilers: it hits across runs, and changes no result."""

import os
import pkgutil
import shutil

import pytest

from ci_gen.runtime.job import ccache as cache
from tests.tools.system import merged, program

MAIN = '#include <stdio.h>\n#include "value.h"\nint main(void) { printf("<%d>", VALUE); }\n'


class Project:
    def __init__(self, folder):
        self.folder, self.root, self.runs = folder, folder / "my project", 0
        self.root.mkdir()

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            path.chmod(0o755)

    def step(self, commands, setting="", **variables):
        """Run the one step of a new job, and keep that job's hits and misses in `counts`."""
        self.runs += 1
        scratch = self.folder / f"scratch-{self.runs}"
        scratch.mkdir()
        (scratch / "ccache.sh").write_bytes(pkgutil.get_data(cache.__package__, "ccache.sh"))
        env = {**os.environ, **cache.environment(setting, str(self.root), str(scratch), "main"), **variables}
        env["PATH"] = f"{self.root}/bin:{env['PATH']}"
        script = f'set -eu -o pipefail; source "$0"; use_ccache\n{commands}'
        done = merged(["bash", "-c", script, scratch / "ccache.sh"], cwd=self.root, env=env)
        self.counts = tuple(cache.counts(env) or (0, 0))
        return done

    def output(self, commands, **variables):
        done = self.step(commands, **variables)
        assert done.returncode == 0, done.stdout
        return done.stdout


@pytest.fixture
def project(tmp_path, ccache):
    program("gcc")
    return Project(tmp_path)


@pytest.fixture(params=["gcc", "clang"])
def cc(request):
    return program(request.param).name


class TestHits:
    @pytest.mark.parametrize("flags", ["-g -O2 -Wall -Werror", "-march=native -MD -MP -MF a.d -fsanitize=address"])
    def test_a_new_checkout_gets_the_object_that_the_compiler_makes(self, project, cc, flags):
        build = f'rm -f a.o; {cc} {flags} -c "$PWD/a.c" -o a.o; cat a.[od] | cksum'
        project.write({"a.c": MAIN, "value.h": "#define VALUE 1"})
        plain = merged(["bash", "-c", build], cwd=project.root).stdout
        assert (project.output(build), project.counts) == (plain, (0, 1))
        project.write({"a.c": MAIN, "value.h": "#define VALUE 1"})
        assert (project.output(build), project.counts) == (plain, (1, 0))

    def test_cmake(self, project):
        program("cmake")
        project.write({"CMakeLists.txt": "project(p C)\nadd_executable(a a.c)", "a.c": MAIN})
        project.write({"value.h": "#define VALUE 1"})
        project.output("cmake -Wno-dev -B build && cmake --build build")
        assert "<1>" in project.output("cmake --build build --clean-first && build/a")
        assert project.counts == (1, 0)

    def test_autotools(self, project):
        program("automake")
        start = "AC_INIT([p],[1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n"
        project.write({"configure.ac": start, "Makefile.am": "bin_PROGRAMS = a\na_SOURCES = a.c\n", "a.c": MAIN})
        project.write({"value.h": "#define VALUE 1"})
        project.output("autoreconf -i && ./configure && make")
        assert "<1>" in project.output("make clean && make && ./a")
        assert project.counts == (1, 0)

    @pytest.mark.parametrize("compiler", ["mpicc", "ccache gcc", "ccache mpicc"])
    def test_through_a_wrapper(self, project, compiler):
        project.write({"bin/mpicc": '#!/bin/sh\nexec gcc "$@"', "a.c": "int a;"})
        for counts in (0, 1), (1, 0):
            project.output("$CC -c a.c", CC=compiler)
            assert project.counts == counts

    def test_behind_the_hosts_own_links_to_ccache(self, project, ccache):
        project.write({"a.c": "int a;", "bin/other": ""})
        (project.root / "bin/gcc").symlink_to(ccache)
        project.output("gcc -c a.c; gcc -c a.c; ccache --version")
        assert project.counts == (1, 1)

    def test_nvcc_as_cmake_calls_it(self, project):
        nvcc = program("nvcc", "nvcc")
        project.write({"a.cu": '#ifndef __CUDA_ARCH__\n#include "host.h"\n#endif\n__global__ void k() {}'})
        for header, counts in ("int a = 1;", (0, 1)), ("int a = 1;", (1, 0)), ("int a = 2;", (0, 1)):
            project.write({"host.h": header})  # which nvcc's -E does not read
            project.output(f'"$CMAKE_CUDA_COMPILER_LAUNCHER" {nvcc} -MD -MT a.o -MF a.d -x cu -c a.cu -o a.o')
            assert project.counts == counts

    def test_no_level_of_trust_reads_anothers(self, project, monkeypatch):
        project.write({"a.c": "int a;"})
        remote = project.folder / "remote"
        for event, ref in ("pull_request", "1/merge"), ("merge_group", "q"), ("push", "topic"), ("push", "main"):
            assert not remote.exists()
            monkeypatch.setenv("GITHUB_EVENT_NAME", event)
            monkeypatch.setenv("GITHUB_REF", f"refs/heads/{ref}")
            project.output(f"export CCACHE_REMOTE_STORAGE=file:{remote} CCACHE_DIR=shared; gcc -c a.c")
            assert project.counts == (0, 1)
        assert remote.exists()


class TestSameResult:
    def test_a_wrapper_that_picks_its_compiler_by_a_variable(self, project):
        gcc = shutil.which("gcc")
        project.write({"bin/mpicc": '#!/bin/sh\nexec "$MPICH_CC" "$@"', "a.c": "#ifdef OTHER\n#error\n#endif\nint a;"})
        project.write({"bin/acc": f'#!/bin/sh\nexec {gcc} "$@"', "bin/bcc": f'#!/bin/sh\nexec {gcc} -DOTHER "$@"'})
        assert project.step("$CC -c a.c", CC="mpicc", MPICH_CC="acc").returncode == 0
        assert project.step("$CC -c a.c", CC="mpicc", MPICH_CC="bcc").returncode == 1

    def test_the_file_macro_whatever_the_hosts_settings(self, project):
        project.write({"a.c": "#include <stdio.h>\nint main(void) { puts(__FILE__); }"})
        build = 'mkdir -p b; cd b; gcc -c "$OLDPWD/a.c"; gcc a.o; ./a.out'
        assert project.output(build, CCACHE_BASEDIR=str(project.root)) == f"{project.root}/a.c\n"

    @pytest.mark.parametrize(
        ("header", "change"),
        [
            ("#include <limit.h>", {"first/limit.h": "#define VALUE 2"}),
            ('#if __has_include("new.h")\n#define VALUE 2\n#else\n#define VALUE 1\n#endif', {"new.h": ""}),
            ('asm(".data; v: .include \\"v.s\\"; .text"); extern int v;\n#define VALUE v', {"v.s": ".long 2\n"}),
            ('asm(".data; v: .incbin " "\\"v\\"; .text"); extern char v;\n#define VALUE v', {"v": "\2"}),
            ('asm(".data; v: .INCLUDE \\"v.s\\"; .text"); extern int v;\n#define VALUE v', {"v.s": ".long 2\n"}),
            ('asm(".data; v: ." "incbin" " \\"v\\"; .text"); extern char v;\n#define VALUE v', {"v": "\2"}),
        ],
        ids=["a header hides another", "a header appears", "assembler include", "incbin", "in capitals", "in parts"],
    )
    def test_a_change_outside_the_files_that_were_read(self, project, header, change):
        project.write({"a.c": MAIN, "value.h": header, "second/limit.h": "#define VALUE 1"})
        project.write({"v.s": ".long 1\n", "v": "\1"})
        build = "gcc -Ifirst -Isecond -c a.c; gcc a.o; ./a.out"
        sloppy = {"CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime"}
        assert project.output(build, **sloppy) == "<1>"
        project.write(change)
        assert project.output(build, **sloppy) == "<2>"

    @pytest.mark.parametrize(("header", "others"), [("a b.h", 0), ("a:b.h", 0), ("a$b.h", 0), ("a.h", 500)])
    def test_a_comment_that_the_compiler_reads(self, project, header, others):
        names = [f"{number:0240}.h" for number in range(others)]
        project.write(dict.fromkeys(names, ""))
        project.write({"a.c": "".join(f'#include "{name}"\n' for name in [*names, header])})
        source = "int f(int a) { switch (a) { case 0: a++; %s\ncase 1: a++; } return a; }"
        for comment, status in ("/* fall through */", 0), ("", 1):
            project.write({header: source % comment})
            assert project.step("gcc -Wextra -Werror -c a.c").returncode == status

    @pytest.mark.parametrize("side", ["!defined(__CUDA_ARCH__)", "__CUDA_ARCH__ == 900"])
    def test_a_header_appears_for_one_side_of_nvcc(self, project, side):
        project.write({"a.cu": f'#if {side} && __has_include("new.h")\nstatic_assert(0, "new");\n#endif\n'})
        targets = " ".join(f"-gencode arch=compute_{number},code=sm_{number}" for number in (80, 90))
        build = f'"$CMAKE_CUDA_COMPILER_LAUNCHER" {program("nvcc", "nvcc")} {targets} -c a.cu'
        project.output(build)
        assert project.counts == (0, 1)
        assert project.step(f"touch new.h; {build}").returncode != 0

    def test_dependencies_by_a_variable(self, project):
        project.write({"a.c": "int a;"})
        assert project.output("gcc -c a.c; rm a.o; cat a.d", DEPENDENCIES_OUTPUT="a.d") == "a.o: a.c\n"

    def test_another_assembler(self, project):
        project.write({"a.c": "int a;"})
        project.output("gcc -c a.c")
        project.write({"bin/as": "#!/bin/sh\nexit 1"})
        assert project.step("gcc -c a.c").returncode == 1

    @pytest.mark.parametrize(
        ("flags", "made"),
        [
            ("--coverage", "a.gcno"),
            ("-fopt-info-all=notes -O2", "notes"),
            ("-Wa,-a=list", "list"),
            ("@flags", "a.su"),
            ("-da", "a.c.*.expand"),
        ],
    )
    def test_other_files_that_the_compiler_writes(self, project, flags, made):
        project.write({"a.c": "int f(void) { return 1; }", "flags": "-fstack-usage"})
        project.output(f"for _ in 1 2; do gcc {flags} -c a.c; rm {made}; done")
        assert project.counts == (0, 0)

    @pytest.mark.parametrize("source", ["- <a.c", "/dev/stdin <a.c", "<(cat a.c)"])
    def test_a_source_that_can_be_read_once(self, project, source):
        project.write({"a.c": "int main(void) { return 7; }"})
        assert project.step(f"gcc -x c -o a.o -c {source}; gcc a.o; ./a.out").returncode == 7

    def test_errors_and_warnings_appear_once(self, project, cc):
        project.write({"a.c": "#warning careful\nint a;", "b.c": '#include "absent.h"'})
        build = f"{cc} -c a.c; {cc} -c a.c; {cc} -c b.c"
        plain, cached = merged(["bash", "-c", build], cwd=project.root), project.step(build)
        assert (cached.returncode, cached.stdout) == (plain.returncode, plain.stdout)

    def test_a_step_that_changes_path(self, project):
        project.write({"new/gcc": "#!/bin/sh\necho new"})
        (project.root / "bin").mkdir()
        (project.root / "bin/gcc").symlink_to(shutil.which("gcc"))
        assert project.output("PATH=$PWD/new:$PATH; gcc") == "new\n"
        assert project.output("PATH=${PATH/$PWD\\/bin:/$PWD/new:}; gcc") == "new\n"  # as `module switch` may
        assert "Free Software" in project.output('found=$(type -P gcc); PATH=$PWD/new:$PATH; "$found" --version')

    def test_a_compiler_that_a_build_remembered_works_after_the_job(self, project):
        project.write({"a.c": "int a;"})
        assert merged([project.output("type -P gcc").strip(), "-c", "a.c"], cwd=project.root).returncode == 0

    def test_a_cache_that_cannot_be_written(self, project):
        project.write({"a.c": "int a;"})
        done = project.step("gcc -c a.c", setting="a.c/cache")
        assert done.returncode == 0
        assert "nothing is cached" in done.stdout
