"""Time the engine behind `tests` against pytest-xdist and CTest. Run it as `python -m benchmarks.packing [GOAL...]`.

cores   20 tests that compute for half a second, and 10,000 that do nothing, against `pytest -n 2` and `ctest -j2`
kernels simulated: a kernel library's suite on a GPU host with 16 cores, against one file at a time and `pytest -n N`
large   simulated: a few tests need most of the GPU, against `-n N`, `-j N` and an expert's two passes

The simulated tests allocate from a stand-in GPU and sleep, so they show the scheduling and nothing of a real GPU.
The contenders take turns, and each figure is the median of the rounds. CPU time includes all children.
"""

import argparse
import os
import random
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from tests.job import packing_gpu

CHECKOUT = Path(__file__).resolve().parents[1]
PYTEST = [str(Path(sys.executable).with_name("pytest")), "-q", "-p", "no:cacheprovider", "-p", "no:hypothesispytest"]
# A process of its own, so that starting Python and loading the engine count.
ENGINE = f"""
import sys
sys.path.insert(0, {str(CHECKOUT)!r})
from ci_gen.runtime.job.gpus import Device
from tests.job.packing import run
kind, arguments, parallel, gpus, expected = sys.argv[1:]
devices = [Device("0", "GPU-0")] * int(gpus)
ran = run(".", kind, arguments, parallel=int(parallel), devices=devices, vendor="nvidia", limit_s=3600)
sys.exit(bool(ran.reasons or ran.stopped or ran.tests.passed != int(expected)))
"""
SIMULATED_CORES = 16
IMPORT_S = 2.0  # stands for importing a large framework
CONTEXT_MB = 300

Contender = Callable[[], bool]  # runs the suite, and says whether all passed
GpuTest = tuple[int, float]  # megabytes and seconds


def commands(folder: Path, *argvs: list[str]) -> Contender:
    return lambda: not sum(subprocess.run(argv, cwd=folder, capture_output=True).returncode != 0 for argv in argvs)


def ours(folder: Path, kind: str, parallel: int, gpus: int, tests: int) -> dict[str, Contender]:
    arguments = " ".join(PYTEST[1:]) if kind == "pytest" else ""
    again = commands(folder, [sys.executable, "-c", ENGINE, kind, arguments, str(parallel), str(gpus), str(tests)])

    def first() -> bool:
        shutil.rmtree(folder / "history", ignore_errors=True)
        return again()

    return {"ci-gen, first run": first, "ci-gen, second run": again}


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def race(title: str, contenders: dict[str, Contender], rounds: int) -> None:
    runs: dict[str, list[tuple[float, float, bool]]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            wall, cpu = time.monotonic(), cpu_seconds()
            passed = contender()
            runs[name].append((time.monotonic() - wall, cpu_seconds() - cpu, passed))
    print(f"\n{title} (load {os.getloadavg()[0]:.1f})\n{'':28}{'wall s':>8}{'range':>14}{'CPU s':>8}  false failures")
    for name, results in runs.items():
        walls, cpus, passes = zip(*results, strict=True)
        spread = f"{min(walls):.1f}-{max(walls):.1f}"
        figures = f"{statistics.median(walls):8.2f}{spread:>14}{statistics.median(cpus):8.2f}"
        print(f"{name:28}{figures}  in {passes.count(False)} of {rounds} runs", flush=True)


def new_suite(top: Path, name: str, files: dict[str, str]) -> Path:
    (top / name).mkdir()
    for file, text in files.items():
        (top / name / file).write_text(text)
    return top / name


def ctest_suite(top: Path, name: str, tests: dict[str, str]) -> Path:
    return new_suite(top, name, {"CTestTestfile.cmake": "".join(f"add_test({n} {c})\n" for n, c in tests.items())})


def cores(top: Path, rounds: int) -> None:
    spin = "end = time.process_time() + 0.5\n    while time.process_time() < end: pass"
    for files, each, body in ((4, 5, spin), (100, 100, "pass")):
        total = files * each
        text = "import time\n" + "".join(f"def test_{n}():\n    {body}\n" for n in range(each))
        folder = new_suite(top, f"pytest-{total}", {f"test_{n}.py": text for n in range(files)})
        commands(folder, [*PYTEST, "--collect-only"])()  # compiles the files
        rivals = {"pytest -n 2": commands(folder, [*PYTEST, "-n", "2"])}
        race(f"pytest, {total:,} tests", rivals | ours(folder, "pytest", 2, 0, total), rounds)

        (top / "spin.py").write_text("import time\nwhile time.process_time() < 0.5: pass\n")
        command = "true" if body == "pass" else f"{sys.executable} -IS {top}/spin.py"
        folder = ctest_suite(top, f"ctest-{total}", {f"t{n}": command for n in range(total)})
        rivals = {"ctest -j2": commands(folder, ["ctest", "-j2"])}
        race(f"CTest, {total:,} tests", rivals | ours(folder, "ctest", 2, 0, total), rounds)


def gpu_suite(top: Path, name: str, files: list[list[GpuTest]]) -> Path:
    conftest = f"""import sys, time, pytest
sys.path.insert(0, {str(CHECKOUT / "tests/job")!r})
import packing_gpu
@pytest.fixture(scope="session", autouse=True)
def context():
    with packing_gpu.allocate({CONTEXT_MB}):
        yield
"""
    texts = {"conftest.py": conftest, "framework.py": f"import time\ntime.sleep({IMPORT_S})\n"}
    for number, tests in enumerate(files):
        texts[f"test_{number:02}.py"] = "import time, framework, packing_gpu\n" + "".join(
            f"def test_{'large' if size > 8000 else 'small'}_{n}():\n"
            f"    with packing_gpu.allocate({size}): time.sleep({seconds})\n"
            for n, (size, seconds) in enumerate(tests)
        )
    return new_suite(top, name, texts)


def kernels(top: Path, rounds: int) -> None:
    """20 files of 12 small tests, whose times have a long tail."""
    pick = random.Random(1)
    files = [[(pick.randint(50, 250), round(pick.lognormvariate(-0.7, 0.9), 2)) for _ in range(12)] for _ in range(20)]
    folder = gpu_suite(top, "kernels", files)
    by_file = commands(folder, *([*PYTEST, path.name] for path in sorted(folder.glob("test_*.py"))))
    race("Simulated kernel library, its own way", {"one file at a time": by_file}, 1)
    rivals = {f"pytest -n {n}": commands(folder, [*PYTEST, "-n", str(n)]) for n in (8, 16, 24)}
    race("Simulated kernel library", rivals | ours(folder, "pytest", SIMULATED_CORES, 1, 240), rounds)


def large(top: Path, rounds: int) -> None:
    """6 tests that each need 70% of the GPU, among 114 that need 1%."""
    pick = random.Random(2)
    tests = [(11200, 2.0)] * 6 + [(160, round(pick.uniform(0.3, 1.2), 2)) for _ in range(114)]
    pick.shuffle(tests)
    width = str(SIMULATED_CORES)

    folder = gpu_suite(top, "large-pytest", [tests[start : start + 10] for start in range(0, 120, 10)])
    race("Simulated large tests, pytest in turn", {"pytest": commands(folder, PYTEST)}, 1)
    rivals = {f"pytest -n {n}": commands(folder, [*PYTEST, "-n", str(n)]) for n in (2, 4, 8, 16)}
    rivals["two passes"] = commands(folder, [*PYTEST, "-k", "test_large"], [*PYTEST, "-k", "test_small", "-n", width])
    race("Simulated large tests, pytest", rivals | ours(folder, "pytest", SIMULATED_CORES, 1, 120), rounds)

    named = {f"{'large' if size > 8000 else 'small'}{n}": f"use-gpu {size} {s}" for n, (size, s) in enumerate(tests)}
    folder = ctest_suite(top, "large-ctest", named)
    race("Simulated large tests, CTest in turn", {"ctest -j1": commands(folder, ["ctest", "-j1"])}, 1)
    rivals = {f"ctest -j{n}": commands(folder, ["ctest", f"-j{n}"]) for n in (2, 4, 8, 16)}
    rivals["two passes"] = commands(folder, ["ctest", "-R", "large"], ["ctest", "-R", "small", "-j", width])
    race("Simulated large tests, CTest", rivals | ours(folder, "ctest", SIMULATED_CORES, 1, 120), rounds)


def main() -> None:
    goals = {"cores": cores, "kernels": kernels, "large": large}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("goals", nargs="*", metavar="GOAL", help="by default, all")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if not set(args.goals) <= set(goals):
        parser.error(f"the goals are {', '.join(goals)}")
    with tempfile.TemporaryDirectory() as top:
        os.environ.update(packing_gpu.install(f"{top}/gpu"), CUDA_VISIBLE_DEVICES="0")
        for name in args.goals or goals:
            goals[name](Path(top), args.rounds)


if __name__ == "__main__":
    main()
