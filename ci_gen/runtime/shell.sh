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
    return 127
  }
}

# Puts ccache in front of each compiler that is on PATH.
use_ccache() {
  local ccache compiler
  if ! ccache=$(type -P ccache); then
    echo "ccache is not installed, so nothing is cached" >&2
    return
  fi
  mkdir -p "$CI_CCACHE_BIN"
  for compiler in cc c++ gcc g++ clang clang++ nvcc hipcc icx icpx "${CC-}" "${CXX-}"; do
    if [[ $compiler =~ ^[^/\ ]+$ && ! -e $CI_CCACHE_BIN/$compiler ]] && type -P "$compiler" >/dev/null; then
      ln -s "$ccache" "$CI_CCACHE_BIN/$compiler"
    fi
  done
  export PATH=$CI_CCACHE_BIN:$PATH
}

missing_commands() {
  local name
  for name; do
    command -v -- "$name" >/dev/null || printf '\nmissing: %s\n' "$name"
  done
}
