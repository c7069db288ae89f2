#!/usr/bin/env bash
# Lints and type-checks the Python and the JavaScript, wherever they are. Needs npm and python3.
# Usage: .ci/scripts.sh CACHE_DIR
set -euo pipefail

cache=${1:?usage: .ci/scripts.sh CACHE_DIR}
modules=$("$(dirname "$0")/node-tools.sh" "$cache")
cache=$(cd "$cache" && pwd)
cd "$(dirname "$0")/.."

# Usage: files EXTENSION
files() {
    find .ci crates examples xtask \( -name target -o -name node_modules \) -prune -o -name "*.$1" -print | sort
}

# `.js` is for browsers, and `.cjs` and `.mjs` are for Node.
mapfile -t browser < <(files js)
mapfile -t node < <(files '[cm]js')
"$modules/.bin/biome" ci --error-on-warnings --config-path .ci/biome.json "${browser[@]}" "${node[@]}"
tsc=("$modules/.bin/tsc" --noEmit --allowJs --checkJs --strict --skipLibCheck --target es2023 --lib es2023,dom)
"${tsc[@]}" --module es2022 "${browser[@]}"
# Tests leave their parameters to inference. tsc finds packages only beside a file or above it, so they are copied.
rm -rf "$modules/../sources" && mkdir "$modules/../sources" && cp --parents "${node[@]}" "$modules/../sources"
(cd "$modules/../sources" && "${tsc[@]}" --module nodenext --types node --noImplicitAny false "${node[@]}")

tools=$cache/python-tools
[[ -x $tools/bin/pip ]] || python3 -m venv "$tools"
"$tools/bin/pip" install --quiet --disable-pip-version-check mypy==2.5.0 ruff==0.17.8 mcp==2.4.1 pydantic==2.14.4
mapfile -t python < <(files py)
"$tools/bin/ruff" check --no-cache --line-length 120 --ignore EXE "${python[@]}"
# One at a time, since each is a program and two may have the same name. Two of the benchmark's are not annotated.
for file in "${python[@]}"; do
    [[ $file == */peers/langgraph_peer.py || $file == */peers/make_plan.py ]] ||
        "$tools/bin/mypy" --cache-dir "$tools/mypy-cache" --ignore-missing-imports --disallow-untyped-defs "$file"
done
