"""What is known of code outside the project, which the analysis cannot read. Names are dotted, as imported."""

import pkgutil
import re
import sys
import sysconfig

STANDARD_LIBRARY = frozenset(sys.builtin_module_names).union(
    module.name for module in pkgutil.iter_modules([sysconfig.get_path("stdlib")])
) - {"test"}

# These run code that the source does not name.
LOADS_CODE = re.compile(
    r"(importlib\.(import_module|__import__|machinery|util\.(spec_from_|module_from_spec))|imp\.|runpy\.|zipimport\."
    r"|pkgutil\.(resolve_name|walk_packages|iter_modules)|pydoc\.locate|doctest\.(test|DocFile|DocTest)|pytest\.main"
    r"|pytest\.importorskip|unittest\.(TestLoader|defaultTestLoader)|pickle\.load$|hydra\.|nbclient|nbconvert|papermill"
    r"|sys\.modules\.(items|values)|timeit\.(timeit|repeat|Timer)"
    r"|.*\.(iter_|load_|load_setuptools_)?entry_?points?$|.*\.import_string$)"
)
STARTS_PROCESS = re.compile(
    r"(subprocess$|subprocess\.(run|call|check_|Popen|get)|os\.(system|popen|exec|spawn|posix_spawn)"
    r"|asyncio\.(subprocess\.)?create_subprocess|pty\.spawn|(pexpect|sh|plumbum|execnet)\b"
    r"|torch\.distributed\.(run|launch)$|torch\.distributed\.(run|launch)\.|.*\.execute_subprocess)"
)
PROCESS_FIXTURES = frozenset({"pytester", "testdir", "script_runner"})
# Programs that run none of the project's Python.
TOOLS = re.compile(
    r"(.*/)?(nvidia-smi|nvcc|ptxas|cuobjdump|nvdisasm|rocm-smi|amd-smi|rocminfo|hipcc|hipconfig|npu-smi|xpu-smi"
    r"|gcc|g\+\+|cc|c\+\+|clang|clang\+\+|ldconfig|ldd|lscpu|lspci|uname|sysctl|which|git)( [^;&|]*)?$"
)

# Calls that change something, even where their result is used.
CHANGES_STATE = re.compile(
    r"(^|\.)(append|appendleft|extend|insert|add|update|setdefault|pop|remove|discard|clear|connect|subscribe|start"
    r"|put|push|putenv|impl|impl_abstract|define|implements|custom_op|triton_op|load_library"
    r"|overload_\w+|lower_\w+)$"
    r"|(^|\.)_*(set|add|enable|disable|install|patch)_\w+$|(^|[._])(register|seed|monkey_?patch)(_\w+)?$"
    r"|^numba\.extending\.|^torch\.library\."
)
# Calls that change nothing, even where their result is dropped.
ONLY_REPORTS = re.compile(
    r"(^|\.)(print|debug|info|warn|warning|warning_once|error|exception|critical|update_wrapper|skip)$|_log_api_usage_once$"
    r"|(^|\.)(import_module|__import__|importorskip|exec_module)$"  # what these load is followed in its own right
    r"|(^|\.)instantiate_(parametrized|device_type)_tests$"  # PyTorch's; they change only the test class
)
# Apart from those that CHANGES_STATE matches, these libraries' decorators only wrap. Any other's may register.
WRAPPING_LIBRARIES = STANDARD_LIBRARY.union(
    {"flaky", "hypothesis", "mock", "packaging", "parameterized", "pytest", "pytest_asyncio", "typing_extensions"}
    | {"attr", "attrs", "beartype", "cachetools", "click", "jaxtyping", "pydantic", "typeguard"}
    | {
        "cuda",
        "cupy",
        "cutlass",
        "helion",
        "jax",
        "numba",
        "numpy",
        "tilelang",
        "torch",
        "transformers",
        "triton",
        "warp",
    }
)
# These make objects whose state is their own. Any other library's object may be a handle on the whole process.
PLAIN_OBJECTS = re.compile(
    r"(collections|contextvars|functools|itertools|re|threading|types|typing|weakref)\."
    r"|(torch|numpy)\.((zeros|ones|empty|full|rand|randn|randint)(_like)?|arange|eye|tensor|array|(b?float|u?int)\d*)$"
)

# A new torch operator is reached through the name that it was defined under, or through torch.ops.
NEW_OPERATOR = re.compile(r"torch\.library\.(custom_op|triton_op)$")
OPERATORS = re.compile(r"torch\.(_?ops|library)\b(?!\.(custom_op|triton_op|wrap_triton)$)")

# transformers files a model under its config class. `from_config` must be given that class; the rest go by name.
AUTO_REGISTER = re.compile(r"transformers\.(\w+\.)*Auto\w+\.register$")
AUTO_BY_NAME = re.compile(r"transformers\.(\w+\.)*(pipeline|\w+_MAPPING|Auto\w+\b(?!\.(register|from_config)$))")
