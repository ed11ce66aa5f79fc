#!/bin/sh
# Usage: test.sh COMPONENT FLAG
set -e
mkdir -p build
cc "$2" -Isrc/common "src/$1/$1.c" -o "build/$1"
"build/$1"
