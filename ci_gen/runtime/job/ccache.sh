# shellcheck shell=bash
# The compiler cache. A stand-in for each compiler decides, at every call, whether the cache is safe.

# Puts the stand-ins on PATH. They last, because build systems remember where they found a compiler.
# CUDA's and HIP's compilers get none, because builds find those toolkits by the compiler's path.
use_ccache() {
  local ccache name path names=() paths=() folder
  if ! ccache=$(type -P ccache); then
    echo "ccache is not installed, so nothing is cached" >&2
    return
  fi
  for name in cc c++ gcc g++ clang clang++ icx icpx "${CC-}" "${CXX-}"; do
    if [[ $name =~ ^[^/\ ]+$ && $name != *nvcc && $name != hipcc ]] && path=$(type -P "$name"); then
      names+=("$name") paths+=("$path")
    fi
  done
  local functions
  functions=$(declare -f ccache_stand_in ccache_compile ccache_key ccache_commands ccache_programs ccache_run)
  folder=$(sha256sum <<<"$BASH $ccache ${paths[*]} $functions")
  folder=$CI_CCACHE_DIR/bin/${folder:0:16}
  if [[ ! -x $folder/ci-ccache ]]; then
    mkdir -p "$folder"
    for name in "${!names[@]}"; do
      ccache_script "$folder/${names[name]}" ccache_stand_in "$folder" "${paths[name]}"
    done
    ccache_script "$folder/ci-ccache" ccache_compile
  fi
  export PATH=$folder:$PATH CMAKE_{CUDA,HIP}_COMPILER_LAUNCHER=$folder/ci-ccache
}

# Writes, all at once, a program that runs a command of this file.
ccache_script() {
  local draft
  draft=$(mktemp "$1.XXXXXX")
  printf '#!%s -p\nccache=%q\n%s\n%s"$@"\n' "$BASH" "$ccache" "$functions" "$(printf '%q ' "${@:2}")" >"$draft"
  chmod 755 "$draft"
  mv -f "$draft" "$1"
}

# Runs what PATH would have given without the stand-ins or, for a build that remembered one, what it gave then.
ccache_stand_in() {
  local folder=$1 compiler=$2 path=:$PATH:
  shift 2
  if [[ $path == *:"$folder":* ]]; then
    path=${path##*:"$folder":}
    compiler=$(PATH=${path%:} type -P "${compiler##*/}" || echo "$compiler")
  fi
  ccache_compile "$compiler" "$@"
}

ccache_compile() {
  local key
  if [[ ${CI_CCACHE_DIR-} && -z ${CI_CCACHE_BUSY-} && " $* " == *" -c "* ]] && key=$(ccache_key "$@" 2>/dev/null); then
    ccache_run "$key" "$@"
  fi
  exec "$@"
}

ccache_key() {
  local commands
  commands=$(ccache_commands "$@") || return
  sha256sum <<<"$commands"
}

ccache_commands() {
  [[ $(readlink -f "$1") =~ (gcc|g\+\+|clang|icp?x)(-[0-9.]+)?$ && $(head -c4 "$1") == ?ELF ]] && "$@" -pipe -### 2>&1
}

ccache_programs() { :; }

ccache_run() {
  export CI_CCACHE_BUSY=1 CCACHE_DIR=$CI_CCACHE_DIR CCACHE_STATSLOG=$CI_CCACHE_LOG CCACHE_COMPILERCHECK=string:$1
  export CCACHE_{BASEDIR,SLOPPINESS}= CCACHE_{NODIRECT,HASHDIR,NOHARDLINK}=1
  exec "$ccache" "${@:2}"
}
