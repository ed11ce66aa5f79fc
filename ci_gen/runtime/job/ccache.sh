# shellcheck shell=bash
# The compiler cache. ccache alone can return a wrong object: it does not see through wrappers or -march=native, its
# direct mode misses a new header that hides another, and its preprocessor mode misses comments and spacing.
# So a stand-in for each compiler gives ccache a key that covers all of these, or else compiles without it.

# Puts the stand-ins on PATH. They last, because build systems remember where they found a compiler.
# A wrapper such as mpicc needs none, since it calls one. nvcc gets none, since builds find the toolkit by its path.
use_ccache() {
  local ccache='' name path folder code compilers=()
  if ! ccache=$(ccache_find ccache); then
    echo "ccache is not installed, so nothing is cached" >&2
    return 0
  fi
  for name in cc c++ gcc g++ clang clang++ icx icpx "${CC-}" "${CXX-}"; do
    if [[ $name != */* && $name != *nvcc ]] && path=$(ccache_find "$name") && ccache_knows "$path"; then
      compilers+=("$path")
    fi
  done
  code=$(declare -f ccache_{find,knows,stand_in,launcher,compile,key,commands,nvcc_commands,sources})
  folder=$({ echo "$BASH $code" && stat -Lc '%n %s %Y' "$ccache" ${compilers[@]+"${compilers[@]}"}; } | sha256sum)
  folder=$CI_CCACHE_DIR/stand-ins/${folder:0:16}
  if [[ ! -e $folder/ccache ]] && mkdir -p "$folder" && : >"$folder/.stand-ins"; then
    for path in ${compilers[@]+"${compilers[@]}"}; do
      ccache_write "$folder/${path##*/}" ccache_stand_in "$path" || true
    done
    ccache_write "$folder/ccache" ccache_launcher || true
  fi
  if [[ -x $folder/ccache && -w $CI_CCACHE_DIR ]]; then
    export PATH=$folder:$PATH
    export CMAKE_CUDA_COMPILER_LAUNCHER=${CMAKE_CUDA_COMPILER_LAUNCHER-$folder/ccache}
    export CMAKE_HIP_COMPILER_LAUNCHER=${CMAKE_HIP_COMPILER_LAUNCHER-$folder/ccache}
  else
    echo "cannot write and run programs in $CI_CCACHE_DIR, so nothing is cached" >&2
  fi
}

# ccache_write FILE COMMAND...: a program that runs a command of this file. Other jobs never see it half written.
ccache_write() {
  local draft
  draft=$(mktemp "$1.XXXXXX") &&
    printf '#!%s -p\nccache=%q\n%s\n%s"$@"\n' "$BASH" "$ccache" "$code" "$(printf '%q ' "${@:2}")" >"$draft" &&
    chmod 755 "$draft" && mv -f "$draft" "$1"
}

# The first program of this name on PATH that is neither a stand-in nor one of the host's links to ccache.
ccache_find() {
  local path
  while IFS= read -r path; do
    if [[ $path && ! -e ${path%/*}/.stand-ins && ! $path -ef $ccache ]]; then
      echo "$path"
      return 0
    fi
  done <<<"$(type -aP -- "$1")"
  return 1
}

# Is this a compiler itself, and one that can tell what it would do?
ccache_knows() {
  local magic
  [[ $(readlink -f -- "$1") =~ [/-](g?cc|[gc]\+\+|clang(\+\+)?|icp?x|nvcc)(-[0-9.]+)?$ ]] &&
    LC_ALL=C read -rn4 magic <"$1" && [[ $magic == $'\177ELF' ]]
}

# Runs what PATH would give without the stand-ins or, for a build that remembered this one, what PATH gave then.
ccache_stand_in() {
  local compiler=$1 name=${1##*/}
  if [[ $(type -P -- "$name") -ef $0 ]]; then
    compiler=$(ccache_find "$name") || compiler=$1
  fi
  ccache_compile "$compiler" "${@:2}"
}

# Stands in for ccache itself, for builds that call `ccache COMPILER`.
ccache_launcher() {
  [[ $# == 0 || $1 == -* || $1 == *=* ]] && exec "$ccache" "$@"
  ccache_compile "$(type -P -- "$1" || echo "$1")" "${@:2}"
}

ccache_compile() {
  local work key=
  if [[ " $* " == *" -c "* && -w ${CI_CCACHE_DIR-} && -z ${CI_CCACHE_BUSY-} ]] && ccache_knows "$1"; then
    export CI_CCACHE_BUSY=1 # nvcc calls the host's compiler in turn
    if work=$(mktemp -d 2>/dev/null); then
      key=$(TMPDIR=$work ccache_key "$@" 2>/dev/null </dev/null) || key=
      rm -rf "$work"
    fi
  fi
  [[ $key ]] || exec "$@"
  # No setting of the host, a module or the step may make a hit less exact, or reach another level of trust.
  unset CCACHE_{NOHASHDIR,HARDLINK,NOCPP2}
  export CCACHE_{HASHDIR,NOHARDLINK,CPP2}=1 CCACHE_{BASEDIR,SLOPPINESS,COMPILER}=
  export CCACHE_DIR=$CI_CCACHE_DIR CCACHE_STATSLOG=$CI_CCACHE_LOG CCACHE_COMPILERCHECK=string:${key%% *}
  [[ ${CI_CCACHE_LOCAL-} ]] && export CCACHE_{REMOTE,SECONDARY}_STORAGE=
  exec "$ccache" "$@"
}

# A digest of all that decides this compilation. Fails if it may read or write a file that we cannot name.
ccache_key() {
  local commands facts
  local unknown='[ ",=](-f(auto-profile|callgraph-info|diagnostics-(add|set)-output|diagnostics-format=[a-z]*-file|dump'
  unknown+='|module|opt-info|pass-plugin|plugin|prebuilt|profile|sanitize-(coverage-)?(allow|black|ignore|white)list'
  unknown+='|test-coverage|time-)|-(aux-info|include-pch|load|opt-record-file|stats-file)[ "=])'
  if [[ $1 == *nvcc ]]; then
    commands=$(ccache_nvcc_commands "$@") || return
  else
    commands=$(ccache_commands "$@") || return
  fi
  [[ ! $commands =~ $unknown ]] && facts=$(ccache_sources "$@") || return
  # Neither search paths nor the names of temporary files change the object.
  printf '%s\n' "$PWD" "${@:2}" "$commands" "$facts" |
    sed -E "/^(#\\$ )?[A-Z_]*PATH=/d; s|[^ \"=,]*/${TMPDIR##*/}/[^ \",]*||g; s/tmpxft_[0-9a-f_]*//g" | sha256sum
}

# The commands that the driver would run, with -march=native spelt out, and the size and age of their programs.
ccache_commands() {
  local commands line programs=("$1") program='^ ("([^"]+)"|([^ (]+)) '
  commands=$("$@" -### 2>&1) || return
  while IFS= read -r line; do
    [[ $line =~ $program ]] && programs+=("$(type -P -- "${BASH_REMATCH[2]}${BASH_REMATCH[3]}")")
  done <<<"$commands"
  ((${#programs[@]} > 1)) && echo "$commands" && stat -Lc '%n %s %y' -- "${programs[@]}"
}

ccache_nvcc_commands() {
  local commands host first=$'#\\$ ([^ =\n]+) [^\n]*-E '
  commands=$("$@" --dryrun 2>&1) && [[ ! $commands =~ -m(arch|cpu|tune)=native|-Wa, && $commands =~ $first ]] || return
  host=$(type -P -- "${BASH_REMATCH[1]//\"/}") || return
  [[ -e ${host%/*}/.stand-ins ]] || ccache_knows "$host" || return
  echo "$commands" && stat -Lc '%n %s %y' -- "$1" && ccache_commands "$host" -c -x c++ /dev/null
}

# Digests of the preprocessor's output, and of each file that it read.
ccache_sources() {
  local command=() files
  while (($#)); do
    case $1 in
      -o | -MF | -MT | -MQ) shift ;;
      -c | -o?* | -MD | -MMD | -MP | -M[FTQ]?*) ;;
      -Wp,-[DU]* | -Wa,--noexecstack) command+=("$1") ;;
      - | /dev/std* | /dev/fd/* | *tmpxft_*) return 1 ;; # a source that can be read only once, or never comes again
      @* | -E | -M* | -W[ap],* | -Xassembler | -Xclang | -Xpreprocessor) return 1 ;;
      *)
        [[ -p $1 || ($1 == -f*=* && -f ${1#*=}) ]] && return 1
        command+=("$1")
        ;;
    esac
    shift
  done
  if [[ ${command[0]} == *nvcc ]]; then # its -E shows only the device's side
    "${command[@]}" -M -MT object -MF "$TMPDIR/files" && "${command[@]}" -E -o "$TMPDIR/text" || return
  else
    "${command[@]}" -E -fpch-preprocess -MD -MT object -MF "$TMPDIR/files" -o "$TMPDIR/text" || return
  fi
  # The assembler and precompiled headers bring in files that the preprocessor does not read.
  LC_ALL=C grep -qE '\.inc(bin|lude)[[:space:]\"]|^#pragma GCC pch_preprocess' "$TMPDIR/text" && return 1
  # shellcheck disable=SC2162 # without -r, read undoes make's backslashes
  read -a files <"$TMPDIR/files"
  [[ ${files[1]} == : ]] && files=("${files[@]:1}")
  ((${#files[@]} > 1)) && sha256sum -- - "${files[@]:1}" <"$TMPDIR/text"
}
