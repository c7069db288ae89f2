#!/usr/bin/env bash
# Drives `pae serve` and `pae mcp` with schemathesis, the Python example and the official MCP SDK. Needs python3.
#
# Usage: .ci/server.sh CACHE_FOLDER [CARGO_TEST_ARGUMENTS]
set -euo pipefail

mkdir -p "${1:?give a cache folder}"
clients=$(cd "$1" && pwd)/server-clients
shift
cd "$(dirname "$0")/.."

[[ -x $clients/bin/python ]] || python3 -m venv "$clients"
"$clients/bin/pip" install --quiet --disable-pip-version-check schemathesis==4.32.5 hypothesis==6.179.0 mcp==2.4.1

# With no package named, cargo reuses what a plain `cargo test` has built.
PAE_SERVER_CLIENTS=$clients/bin cargo test "$@" --test it -- --ignored serve::real:: | tee "$clients/tests.txt"
grep -q 'result: ok\. 3 passed' "$clients/tests.txt" || { echo "the clients were not run" >&2; exit 1; }
