#!/usr/bin/env bash
# Tests the Postgres store against a real Postgres, directly and through PgBouncer in transaction mode.
# Needs micromamba, and PgBouncer or Debian's apt. Usage: .ci/postgres.sh CACHE_DIR [TEST_FILTER...]
set -euo pipefail

mkdir -p "${1:?usage: .ci/postgres.sh CACHE_DIR [TEST_FILTER...]}"
cache=$(cd "$1" && pwd)
shift
cd "$(dirname "$0")/.."
[[ -n ${PAE_POSTGRES_CTL:-} ]] || exec .ci/with_postgres.sh "$cache" .ci/postgres.sh "$cache" "$@"
[[ $# -gt 0 ]] || set -- postgres::real::

work=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

pgbouncer=(pgbouncer)
if ! command -v pgbouncer >/dev/null; then
    # Unpacked and not installed, since installing it starts a service.
    if [[ ! -d $cache/pgbouncer ]]; then
        apt-get update -qq
        (cd "$work" && apt-get download -qq -o APT::Sandbox::User=root pgbouncer libevent-2.1-7 libc-ares2)
        for package in "$work"/*.deb; do dpkg --extract "$package" "$work/unpacked"; done
        mv "$work/unpacked" "$cache/pgbouncer"
    fi
    pgbouncer=(env LD_LIBRARY_PATH="$cache/pgbouncer/usr/lib/$(uname -m)-linux-gnu" "$cache/pgbouncer/usr/sbin/pgbouncer")
fi
[[ $EUID -ne 0 ]] || pgbouncer+=(--user nobody)

[[ $PAE_POSTGRES =~ ^postgres://admin:(.*)@127.0.0.1:([0-9]+)/ ]]
password=${BASH_REMATCH[1]} postgres_port=${BASH_REMATCH[2]}
port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
echo "\"admin\" \"$password\"" >"$work/users"
cat >"$work/pgbouncer.ini" <<INI
[databases]
postgres = host=127.0.0.1 port=$postgres_port
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = scram-sha-256
auth_file = $work/users
pool_mode = transaction
server_login_retry = 1
INI
chmod -R a+rX "$work"
"${pgbouncer[@]}" "$work/pgbouncer.ini" 2>"$work/pgbouncer.log" &
export PAE_PGBOUNCER=postgres://admin:$password@127.0.0.1:$port/postgres
for attempt in $(seq 100); do
    psql "$PAE_PGBOUNCER" --command '' 2>/dev/null && break
    [[ $attempt -lt 100 ]] || { cat "$work/pgbouncer.log" >&2; exit 1; }
    sleep 0.2
done

# One at a time, since some of them stop the database.
"${CARGO:-cargo}" test --test it -- --ignored --test-threads 1 --nocapture "$@"
