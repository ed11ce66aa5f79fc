#!/usr/bin/env bash
# Make a source tarball in build/, and check it by building everything from it.
set -euo pipefail
cd "$(dirname "$0")"

name=counters-1.0
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

tar -czf "$scratch/$name.tar.gz" --transform "s,^,$name/," README.md {analyse,build,package,test}.sh src
tar -xzf "$scratch/$name.tar.gz" -C "$scratch"
components=(src/components/*/)
"$scratch/$name/build.sh" --with-components="$(basename -a "${components[@]}" | xargs)" --with-cat

mkdir -p build
mv "$scratch/$name.tar.gz" build/
echo "Packaged build/$name.tar.gz"
