# shellcheck shell=bash
# Helpers for the runner scripts.

# Defines `module`, from Lmod or Environment Modules, unless the shell has it already.
init_modules() {
  declare -F module >/dev/null && return
  local init
  for init in "${LMOD_PKG-}/init/bash" "${MODULESHOME-}/init/bash" /etc/profile.d/{lmod,z00_lmod,modules}.sh \
    /usr/share/{lmod/lmod,modules,Modules}/init/bash; do
    if [[ -r $init ]]; then
      # shellcheck disable=SC1090
      source "$init" || true
      declare -F module >/dev/null && return
    fi
  done
  module() {
    echo "neither Lmod nor Environment Modules was found; source its init file in the host's setup" >&2
    exit 97
  }
}

load_module() {
  module load "$1" || exit 97
}

# Puts ccache in front of the compilers on PATH. The links last, because build systems remember where they found them.
# CUDA's and HIP's compilers get none, because builds find those toolkits by the compiler's path.
use_ccache() {
  local ccache compiler found=() links=$CI_CCACHE_LINKS
  if ! ccache=$(type -P ccache); then
    echo "ccache is not installed, so nothing is cached" >&2
    return
  fi
  for compiler in cc c++ gcc g++ clang clang++ icx icpx "${CC-}" "${CXX-}"; do
    if [[ $compiler =~ ^[^/\ ]+$ ]] && type -P "$compiler" >/dev/null; then
      found+=("$compiler")
      links+=-$compiler
    fi
  done
  mkdir -p "$links"
  for compiler in "${found[@]}"; do
    [[ $links/$compiler -ef $ccache ]] || ln -sf "$ccache" "$links/$compiler" || [[ $links/$compiler -ef $ccache ]]
  done
  export PATH=$links:$PATH CMAKE_CUDA_COMPILER_LAUNCHER=$ccache CMAKE_HIP_COMPILER_LAUNCHER=$ccache
}

# Restores what the runtime decided, such as the leased GPUs, and shows it that the set-up did not end the shell.
ci_ready() {
  eval "${CI_KEEP-}"
  : >"${CI_READY:-/dev/null}"
}

missing_commands() {
  local name
  for name; do
    command -v -- "$name" >/dev/null || printf '\nmissing: %s\n' "$name"
  done
}
