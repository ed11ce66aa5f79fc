# shellcheck shell=bash disable=SC1090,SC1091,SC2154
# The shell of one step: `bash shell.sh FOLDER COMMAND...`. FOLDER holds variables.sh, which the runtime writes.
ci_folder=$1
ci_call=("${@:2}")
set -eo pipefail --

# What the scripts of hosts and suites declare. A suite's declarations follow its host's.
# What an earlier step wrote to GITHUB_ENV replaces both.
BUILD_FLAGS=() ci_values=() ci_derived=() ci_setups=() ci_module_names=()

ci_env() { # NAME=VALUE
  [[ $ci_earlier_names == *" ${1%%=*} "* ]] || ci_values+=("$1")
  ci_forget_derived "${1%%=*}"
}

ci_derive() { # NAME WORD: a variable that is built from others, once the modules have set them
  ci_forget_derived "$1"
  [[ $ci_earlier_names == *" $1 "* ]] || ci_derived+=("$1=$2")
}

ci_forget_derived() { # NAME
  local index
  for index in "${!ci_derived[@]}"; do
    [[ ${ci_derived[index]} != "$1="* ]] || unset 'ci_derived[index]'
  done
}

ci_setup() { # COMMANDS
  ci_setups+=("$1")
}

ci_modules() { # NAME...
  ci_module_names+=("$@")
}

ci_flags() { # AXIS_VALUE VALUE FLAG...: the flags for the cells that have this value
  if [[ $1 == "$2" ]]; then BUILD_FLAGS+=("${@:3}"); fi
}

ci_export() {
  if ((${#ci_values[@]})); then export "${ci_values[@]}"; fi
  ci_workflow_variables
}

# The set-up and the modules may add to an earlier step's variable, as to a list of folders, but not replace it.
ci_restore() { # NAME=VALUE
  local ci_variable=${1%%=*}
  [[ " ${!ci_variable-} " == *[:\ ]"${1#*=}"[:\ ]* ]] || export "${1?}"
}

# Prints the commands that give another shell the limits of this one.
ci_limits() {
  local flag
  for flag in c d f l n s t u v; do
    printf 'ulimit -S -%s ' "$flag"
    ulimit -S "-$flag"
  done
  umask -p
}

# Defines `module`, from Lmod or Environment Modules, unless the shell has it already.
ci_init_modules() {
  declare -F module >/dev/null && return
  local init
  for init in "${LMOD_PKG-}/init/bash" "${MODULESHOME-}/init/bash" /etc/profile.d/{lmod,z00_lmod,modules}.sh \
    /usr/share/{lmod/lmod,modules,Modules}/init/bash; do
    if [[ -r $init ]]; then
      source "$init" || true
      declare -F module >/dev/null && return
    fi
  done
  module() {
    echo "neither Lmod nor Environment Modules was found; source its init file in the host's setup" >&2
    exit 97
  }
}

ci_load_modules() {
  local ci_name
  for ci_name in "${ci_module_names[@]}"; do
    [[ -z $ci_name ]] || module load "$ci_name" || exit 97
  done
}

ci_save() { # FILE: as `cat >FILE`, which an image may lack
  local text
  IFS= read -rd '' text || true
  printf %s "$text" >"$1"
}

ci_missing_commands() {
  local name
  for name; do
    command -v -- "$name" >/dev/null || printf '\nmissing: %s\n' "$name"
  done
}

# Stands in a step with `tests`: notes the options, variables and functions that each test is to start with.
ci_tests() {
  local ci_name ci_exported=' '
  while IFS= read -r ci_name; do
    ci_exported+="$ci_name "
    printf '%s=%s\0' "$ci_name" "${!ci_name}"
  done <<<"$(compgen -e)" >"$ci_folder/environment"
  {
    shopt -ps
    while IFS= read -r ci_name; do
      case $ci_name in
        ci_* | BASH* | COMP_* | DIRSTACK | EPOCH* | *UID | FUNCNAME | GROUPS | HISTCMD | LINENO | OPT* | PIPESTATUS) ;;
        PPID | *RANDOM | SECONDS | SHELLOPTS | _) ;;
        *) [[ $ci_exported == *" $ci_name "* ]] || declare -p "$ci_name" ;;
      esac
    done <<<"$(compgen -v)"
    declare -f
    if [[ -o nounset ]]; then echo 'set -u'; fi
  } >"$ci_folder/definitions"
  ci_limits >"$ci_folder/limits"
  # What the set-up started must last until the tests have run.
  trap -p EXIT >"$ci_folder/exit-trap"
  trap - EXIT
}

# Runs a step, and notes whether a failure cut it short: known failures excuse no command that did not run.
ci_watch() {
  # These drivers' reports do not show that they gave up.
  if [[ $(declare -f "$1") =~ \ --?(abortx?|fail-?fast)($|[[:space:]=\;]) ]]; then : >"$ci_folder/fail-fast"; fi
  set -E
  trap 'ci_status=$?; if [[ $- == *e* && ${FUNCNAME[0]} != ci_watch ]]; then
    trap - ERR; set +e -T; trap ci_after_failure DEBUG; fi' ERR
  "$1"
  ci_last_command
}

# Runs in place of the command that follows a failed one.
ci_after_failure() {
  local mark=cut-short
  [[ $BASH_COMMAND != ci_last_command* ]] || mark=complete
  trap - DEBUG
  : >"$ci_folder/$mark"
  exit "$ci_status"
}

# Stands at the end of a step, or before the `exit` or `exec` that ends it. It keeps the status.
ci_last_command() {
  local status=$?
  : >"$ci_folder/complete"
  return "$status"
}

source "$ci_folder/variables.sh"
ci_runtime_variables
for ci_script in "${ci_scripts[@]}"; do source "$ci_script"; done

ci_limits >"$ci_folder/first-limits"
ci_export
ci_earlier_variables export
if [[ ${ci_module_names[*]-} || ${ci_setups[*]-} == *module* ]]; then ci_init_modules; fi
for ci_commands in ${ci_setups[@]+"${ci_setups[@]}"}; do eval "$ci_commands"; done
set -eo pipefail
if [[ ${ci_module_names[*]-} ]]; then
  ci_load_modules
  ci_export # the spec's values win over the modules'
fi
ci_earlier_variables ci_restore
for ci_assignment in ${ci_derived[@]+"${ci_derived[@]}"}; do eval "export $ci_assignment"; done
ci_earlier_path
if declare -F use_ccache >/dev/null; then use_ccache; fi
ci_step_variables
ci_runtime_variables # again, as no set-up or module may change the leased GPUs

: >"$ci_folder/ready"
"${ci_call[@]}"
