# shellcheck shell=bash
# The compiler cache. ccache alone can return a wrong object: it does not see through wrappers or -march=native, its
# direct mode misses a new header that hides another, and its preprocessor mode misses comments and spacing.
# So a stand-in for each compiler gives ccache more files to hash, which cover all of these, or else does without it.
# A stand-in runs for every source file, so it starts as few processes as it can.

# Puts the stand-ins on PATH. They last, because build systems remember where they found a compiler.
# A wrapper such as mpicc needs none, since it calls one. nvcc gets none, since builds find the toolkit by its path.
use_ccache() {
  local ccache='' found name path folder code compilers=()
  if ! ccache_find ccache; then
    echo "ccache is not installed, so nothing is cached" >&2
    return 0
  fi
  ccache=$found
  for name in cc c++ gcc g++ clang clang++ icx icpx "${CC-}" "${CXX-}"; do
    if [[ $name != */* && $name != nvcc ]] && ccache_find "$name" && ccache_knows "$found"; then
      compilers+=("$found")
    fi
  done
  code=$(declare -f ccache_{which,find,knows,stand_in,launcher,compile,commands,driver,nvcc,sources})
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

# Sets `found` to the program that this command runs.
ccache_which() {
  found=$1
  [[ $1 == */* ]] || { hash -- "$1" 2>/dev/null && found=${BASH_CMDS[$1]}; }
}

# Sets `found` to the first program of this name on PATH that is neither a stand-in nor a link to ccache.
ccache_find() {
  local rest=$PATH: folder
  while [[ $rest ]]; do
    folder=${rest%%:*} rest=${rest#*:}
    found=${folder:-.}/$1
    [[ -f $found && -x $found && ! -e $folder/.stand-ins && ! $found -ef $ccache ]] && return 0
  done
  return 1
}

# Is this a compiler that can tell what it would do? nvcc is often a script around the real one, which then answers.
ccache_knows() {
  local magic
  [[ $1 == */nvcc ]] && return
  [[ $(readlink -f -- "$1") =~ [/-](g?cc|[gc]\+\+|clang(\+\+)?|icp?x)(-[0-9.]+)?$ ]] &&
    LC_ALL=C read -rn4 magic <"$1" && [[ $magic == $'\177ELF' ]]
}

# Runs what PATH would give without the stand-ins or, for a build that remembered this one, what PATH gave then.
ccache_stand_in() {
  local found name=${1##*/}
  if ccache_which "$name" && [[ $found -ef $0 ]] && ccache_find "$name" && [[ $found != "$1" ]]; then
    ccache_launcher "$found" "${@:2}"
  fi
  ccache_compile "$@"
}

# Stands in for ccache itself, for builds that call `ccache COMPILER`.
ccache_launcher() {
  local found
  [[ $# == 0 || $1 == -* || $1 == *=* ]] && exec "$ccache" "$@"
  ccache_which "$1" && ccache_knows "$found" && ccache_compile "$found" "${@:2}"
  exec "$@"
}

ccache_compile() {
  [[ " $* " == *" -c "* && -w ${CI_CCACHE_DIR-} && -z ${CI_CCACHE_BUSY-} ]] || exec "$@"
  [[ $CI_CCACHE_DIR$CI_CCACHE_LOG == *[:$]* ]] && exec "$@" # ccache would split or expand these paths
  [[ ${DEPENDENCIES_OUTPUT+set}${SUNPRO_DEPENDENCIES+set} ]] && exec "$@" # ccache 4.7 would make no object
  export CI_CCACHE_BUSY=1 # nvcc calls the host's compiler in turn
  local work=$CI_CCACHE_LOG.$$.$RANDOM files=() list status
  if ! { ccache_commands "$@" && ccache_sources "$@"; } 2>/dev/null </dev/null >"$work.key"; then
    rm -rf "$work".*
    exec "$@"
  fi
  printf -v list '%s:' "${files[@]}"
  if [[ ${#list} -gt 100000 || ${files[*]} == *[:$]* ]]; then # more than ccache's variable can hold
    sha256sum -- "${files[@]}" >>"$work.key" 2>/dev/null || exec "$@"
    list=
  fi
  # No setting of the host, a module or the step may make a hit less exact, or reach another level of trust.
  unset CCACHE_{NOHASHDIR,HARDLINK,NOCPP2}
  export CCACHE_{HASHDIR,NOHARDLINK,CPP2}=1 CCACHE_{BASEDIR,SLOPPINESS,COMPILER}= CCACHE_COMPILERCHECK=none
  export CCACHE_DIR=$CI_CCACHE_DIR CCACHE_STATSLOG=$CI_CCACHE_LOG CCACHE_EXTRAFILES=$list$work.key:$work.text
  [[ ${CI_CCACHE_LOCAL-} ]] && export CCACHE_{REMOTE,SECONDARY}_STORAGE=
  "$ccache" "$@"
  status=$?
  rm -rf "$work".*
  exit "$status"
}

# Prints what the compiler would do. Fails if that may read or write a file that ccache does not know of.
ccache_commands() {
  local commands='' programs=() temporary=${work%/*}
  local unknown='[ ",=](-f(auto-profile|callgraph-info|diagnostics-(add|set)-output|diagnostics-format=[a-z]*-file|dump'
  unknown+='|module|opt-info|pass-plugin|plugin|prebuilt|profile|sanitize-(coverage-)?(allow|black|ignore|white)list'
  unknown+='|save-optimization|test-coverage|time-)|-(aux-info|da|include-pch|load|opt-record-file|stats-file)[ "=])'
  if [[ $1 == */nvcc ]]; then
    ccache_nvcc "$@" || return
  else
    ccache_driver "$@" || return
  fi
  [[ ! $commands =~ $unknown ]] && stat -Lc '%n %s %y' -- "${programs[@]}" || return
  if [[ $commands == *"$temporary"/* ]]; then # the names of temporary files differ each time
    commands=$(sed -E 's|@TEMPORARY@[^ ",]*||g; s/tmpxft_[0-9a-f_]*//g' <<<"${commands//"$temporary"/@TEMPORARY@}")
  fi
  printf '%s\n' "$PWD" "${@:2}" "$commands"
}

# Adds to `commands` those that gcc or clang would run, with -march=native spelt out, and to `programs` theirs.
ccache_driver() {
  local line found='' program='^ ("([^"]+)"|([^ (]+)) '
  TMPDIR=$temporary "$@" -pipe -### 2>"$work.commands" || return
  while IFS= read -r line; do
    if [[ $line =~ $program ]]; then
      ccache_which "${BASH_REMATCH[2]}${BASH_REMATCH[3]}" || return
      programs+=("$1" "$found") commands+=$line$'\n'
    fi
  done <"$work.commands"
  [[ $found ]]
}

ccache_nvcc() {
  local found here=$'#\\$ _HERE_=([^\n]+)' preprocess=$'#\\$ ([^ =\n]+) [^\n]*-E '
  TMPDIR=$temporary "$@" --dryrun 2>"$work.commands" || return
  commands=$(grep -v '^#\$ [A-Z_]*PATH=' "$work.commands")
  [[ ! $commands =~ -m(arch|cpu|tune)=native|-Wa, && $commands =~ $here ]] || return
  programs+=("$1" "${BASH_REMATCH[1]}/nvcc")
  [[ $commands =~ $preprocess ]] && ccache_which "${BASH_REMATCH[1]//\"/}" || return
  [[ -e ${found%/*}/.stand-ins ]] || ccache_knows "$found" || return
  ccache_driver "$found" -c -x c++ /dev/null
}

# Leaves the preprocessor's output in $work.text, and sets `files` to those that it read.
ccache_sources() {
  local command=()
  while (($#)); do
    case $1 in
      -o | -MF | -MT | -MQ) shift ;;
      -c | -o?* | -MD | -MMD | -MP | -M[FTQ]?*) ;;
      -Wp,-[DU]* | -Wa,--noexecstack) command+=("$1") ;;
      - | /dev/std* | /dev/fd/* | *tmpxft_*) return 1 ;; # a source that can be read only once, or never comes again
      @* | -E | -M* | -W[ap],* | -Xassembler | -Xclang | -Xpreprocessor) return 1 ;;
      -keep* | --keep* | -save-temps* | --save-temps*) return 1 ;;
      *)
        [[ -p $1 || ($1 == -f*=* && -f ${1#*=}) ]] && return 1
        command+=("$1")
        ;;
    esac
    shift
  done
  if [[ ${command[0]} == */nvcc ]]; then # its -E shows only one architecture, and not the host's side
    mkdir "$work.sides" && "${command[@]}" -M -MT object -MF "$work.files" --keep --keep-dir "$work.sides" || return
    cat "$work.sides"/*.ii >"$work.text" || return
  else
    "${command[@]}" -E -fpch-preprocess -MD -MT object -MF "$work.files" -o "$work.text" || return
  fi
  # The assembler and precompiled headers bring in files that the preprocessor does not read.
  LC_ALL=C grep -qiE '\<incbin\>|\.include[[:space:]\"]|^#pragma GCC pch_preprocess' "$work.text" && return 1
  # shellcheck disable=SC2162 # without -r, read undoes make's backslashes
  read -a files <"$work.files"
  [[ ${files[1]} == : ]] && unset 'files[1]'
  unset 'files[0]' # the rule's target
  ((${#files[@]}))
}
