#!/bin/sh
# Installs the tools that check and test the console's JavaScript, and prints their `node_modules`. Needs npm.
# Usage: .ci/node-tools.sh CACHE_DIR
set -eu

packages="@biomejs/biome@2.6.11 @types/node@20.19.43 playwright-core@1.66.1 typescript@7.1.2"
tools="${1:?usage: .ci/node-tools.sh CACHE_DIR}/node-tools"
mkdir -p "$tools"
tools=$(cd "$tools" && pwd)

if [ "$(cat "$tools/installed" 2>/dev/null)" != "$packages" ]; then
    # shellcheck disable=SC2086
    npm install --prefix "$tools" --save-exact --ignore-scripts --no-audit --no-fund $packages >&2
    echo "$packages" >"$tools/installed"
fi
echo "$tools/node_modules"
