#!/usr/bin/env bash
# Build the library, its tools and its tests into build/.
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")"

usage() {
  echo "build.sh: $1" >&2
  echo 'usage: build.sh [--with-components="NAME..."] [--with-debug=yes|no] [--with-shlib-tools] [--with-cat]' >&2
  exit 2
}

components=() flags=(-O2) shared=false cat=false
for option; do
  case $option in
    --with-components=*) read -ra components <<<"${option#*=}" ;;
    --with-debug=yes) flags=(-O0 -g) ;;
    --with-debug=no) flags=(-O2) ;;
    --with-shlib-tools) shared=true ;;
    --with-cat) cat=true ;;
    *) usage "unknown option $option" ;;
  esac
done

sources=(src/*.c) registry=
for name in "${components[@]}"; do
  [[ -d src/components/$name ]] || usage "no component $name in src/components"
  sources+=("src/components/$name"/*.c)
  registry+="COMPONENT($name) "
done
read -ra cc <<<"${CC:-gcc}"

# compile SOURCE...: sets `objects` to their object files.
compile() {
  local source
  objects=()
  for source; do
    objects+=("build/obj/${source%.c}.o")
    mkdir -p "build/obj/${source%/*}"
    "${cc[@]}" -std=gnu11 -Wall -Wextra -fPIC -Isrc "${flags[@]}" -DCOMPONENTS="$registry" -c "$source" -o "${objects[-1]}"
  done
}

# program OUTPUT SOURCE...
program() {
  compile "${@:2}"
  "${cc[@]}" "${objects[@]}" "${library[@]}" -ldl -o "$1"
}

# tests GROUP FOLDER [SOURCE...]: one program for each file in FOLDER, listed for test.sh.
tests() {
  local source name
  for source in "$2"/*.c; do
    name=$1_$(basename "$source" .c)
    program "build/tests/$name" "$source" "${@:3}"
    echo "$name" >>build/obj/tests.list
  done
}

rm -rf build/{bin,lib,obj,tests}
mkdir -p build/{bin,lib,obj,tests}

compile "${sources[@]}"
if $shared; then
  "${cc[@]}" -shared -Wl,-soname,libcounters.so.1 "${objects[@]}" -ldl -o build/lib/libcounters.so.1.0
  ln -s libcounters.so.1.0 build/lib/libcounters.so.1
  ln -s libcounters.so.1 build/lib/libcounters.so
  library=(-Lbuild/lib -lcounters "-Wl,-rpath,\$ORIGIN/../lib")
else
  ar rcs build/lib/libcounters.a "${objects[@]}"
  library=(build/lib/libcounters.a)
fi

for source in src/tools/*.c; do
  program "build/bin/$(basename "$source" .c)" "$source"
done

# The most specific tests come first, so that a job which runs just one takes one of them.
if $cat; then
  tests cat src/counter_analysis_toolkit/tests src/counter_analysis_toolkit/*.c
fi
for name in "${components[@]}"; do
  tests "$name" "src/components/$name/tests"
done
tests framework src/tests
mv build/obj/tests.list build/tests/list # last, so that a failed build leaves nothing to test

echo "Built counters with components: ${components[*]:-none}"
