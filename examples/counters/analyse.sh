#!/usr/bin/env bash
# Run gcc's static analyser on every source file. Any warning fails.
set -euo pipefail
shopt -s globstar
cd "$(dirname "$0")"

sources=(src/**/*.c)
for source in "${sources[@]}"; do
  gcc -std=gnu11 -fanalyzer -Wall -Wextra -Werror -Isrc -c "$source" -o /dev/null
done
echo "Analysed ${#sources[@]} files: no findings"
