#!/bin/sh
# Lints and type-checks the code that is not Rust. Needs npm and python3.
# Usage: .ci/scripts.sh CACHE_DIR
set -eu

cache=${1:?usage: .ci/scripts.sh CACHE_DIR}
node_bin=$("$(dirname "$0")/node-tools.sh" "$cache")/.bin
python_tools=$(cd "$cache" && pwd)/python-tools
cd "$(dirname "$0")/.."

"$node_bin/biome" ci --error-on-warnings --config-path .ci/biome.json \
    crates/pae-server/src/console/*.js crates/pae-cli/tests/console/*.cjs
"$node_bin/tsc" --noEmit --allowJs --checkJs --strict --target es2023 --module es2022 --lib es2023,dom \
    crates/pae-server/src/console/*.js

[ -x "$python_tools/bin/pip" ] || python3 -m venv "$python_tools"
"$python_tools/bin/pip" install --quiet --disable-pip-version-check mypy==2.5.0 pydantic==2.14.4 ruff==0.17.8
git ls-files -z '*.py' | xargs -0 "$python_tools/bin/ruff" check --no-cache --line-length 120
"$python_tools/bin/mypy" --cache-dir "$python_tools/mypy-cache" --ignore-missing-imports --disallow-untyped-defs \
    .ci/*.py examples/*.py
