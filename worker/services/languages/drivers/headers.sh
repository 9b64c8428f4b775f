#!/bin/sh
# usage: headers.sh CACHE COMPILER [FLAG...] <NAMES
#
# Precompiles the headers that standard input names, a line each. GCC takes NAME.gch for the first header that
# code includes, so that is the result's name. Where GCC cannot use it, and for each later #include of that
# name, the file beside it leads on to the real header.
set -eu

cache=$1
shift
cat >names
first=$(head -n 1 names)

mkdir -p "$(dirname "$cache/$first")"
sed 's/.*/#include <&>/' names >main.cpp
"$@" -x c++-header -o "$cache/$first.gch" main.cpp
echo "#include_next <$first>" >"$cache/$first"
