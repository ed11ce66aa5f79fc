#!/usr/bin/env bash
# Run the tests that build.sh built, or only those that are named.
set -euo pipefail
cd "$(dirname "$0")"

if [[ ! -s build/tests/list ]]; then
  echo "test.sh: nothing is built; run ./build.sh first" >&2
  exit 2
fi

names=("$@")
(($#)) || mapfile -t names <build/tests/list

status=0
for name in "${names[@]}"; do
  code=0
  "build/tests/$name" || code=$?
  case $code in
    0) verdict=PASSED ;;
    77) verdict=SKIPPED ;;
    *) verdict=FAILED status=1 ;;
  esac
  echo "$name ... $verdict"
done
exit "$status"
