#!/bin/sh
# Tests pae-temporal and the `temporal` feature of the command against Temporal's development server.
# Needs micromamba, unless CACHE_DIR has the server already.
# Usage: .ci/temporal.sh CACHE_DIR
set -eu

version=1.7.0
prefix="${1:?usage: .ci/temporal.sh CACHE_DIR}/temporalio-cli-$version"
if [ ! -x "$prefix/bin/temporal" ]; then
    mkdir -p "$1"
    micromamba create -q -y -p "$(cd "$1" && pwd)/temporalio-cli-$version" -c conda-forge "temporalio-cli=$version"
fi
temporal="$(cd "$prefix" && pwd)/bin/temporal"

cd "$(dirname "$0")/.."
# One selection of packages and features for every command, so that Temporal is compiled once.
cargo_test() {
    "${CARGO:-cargo}" test -p pae-temporal -p pae-cli --no-default-features --features pae-cli/temporal "$@"
}
cargo_test --lib --test drivers --test temporal --no-run

work=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server" 2>/dev/null; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

# Nobody's own cluster, namespace or key takes part.
for name in $(env | sed -n 's/^\(TEMPORAL_[A-Z_]*\)=.*/\1/p'); do unset "$name"; done
: >"$work/temporal.toml"
export TEMPORAL_CONFIG_FILE="$work/temporal.toml"

port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
export PAE_TEMPORAL="127.0.0.1:$port"
"$temporal" server start-dev --headless --ip 127.0.0.1 --port "$port" >"$work/server.log" 2>&1 &
server=$!
tries=0
until "$temporal" operator namespace describe --address "$PAE_TEMPORAL" --namespace default >/dev/null 2>&1; do
    tries=$((tries + 1))
    if [ "$tries" -gt 60 ] || ! kill -0 "$server" 2>/dev/null; then
        cat "$work/server.log" >&2
        echo "the Temporal server did not start" >&2
        exit 1
    fi
    sleep 1
done

cargo_test --lib --test drivers
cargo_test --doc
cargo_test --test drivers --test temporal -- --ignored --test-threads 4 real::
