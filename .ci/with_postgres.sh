#!/usr/bin/env bash
# Runs a command beside a new Postgres on loopback, with TLS and the default durability. Needs micromamba.
# Usage: .ci/with_postgres.sh CACHE_DIR COMMAND...
#
# The command finds the URL in PAE_POSTGRES, and in the folder PAE_POSTGRES_CERTS the server's `ca.pem` and an unrelated
# `other-ca.pem`. PAE_POSTGRES_CTL is a `pg_ctl` for this server, and `psql` is on the PATH.
set -euo pipefail

mkdir -p "${1:?usage: .ci/with_postgres.sh CACHE_DIR COMMAND...}"
cache=$(cd "$1" && pwd)
shift

work=$(mktemp -d)
trap '"$work/pg_ctl" stop --mode immediate 2>/dev/null || true; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

# Postgres does not run as root, and another user may be unable to read the cache. So only the downloads are kept there.
CONDA_PKGS_DIRS=$cache/conda-packages micromamba create --yes --quiet --prefix "$work/env" \
    --override-channels --channel conda-forge postgresql=18.6
bin=$work/env/bin data=$work/data user=$(id -un)
mkdir "$data" "$work/client"
ln -s "$bin/psql" "$work/client"
as_user=(env -i -C "$data" PATH="$bin:/usr/bin:/bin")
if [[ $EUID -eq 0 ]]; then
    user=nobody
    as_user=(setpriv --reuid "$user" --regid "$(id -g "$user")" --clear-groups "${as_user[@]}")
fi
printf '#!/usr/bin/env bash\nexec %s pg_ctl --pgdata postgres --log postgres.log --silent "$@"\n' \
    "${as_user[*]@Q}" >"$work/pg_ctl"

# certificate NAME OPENSSL_ARGUMENT...
certificate() {
    "$bin/openssl" req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj "/CN=$1" \
        -keyout "$data/$1.key" -out "$data/$1.pem" "${@:2}" 2>/dev/null
}

certificate ca
certificate other-ca
certificate server -CA "$data/ca.pem" -CAkey "$data/ca.key" \
    -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1
password=$("$bin/openssl" rand -hex 12)
echo "$password" >"$data/password"
chmod 755 "$work" "$work/pg_ctl"
chown -R "$user" "$data"

port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
"${as_user[@]}" initdb --pgdata postgres --username admin --pwfile password --auth scram-sha-256 \
    --encoding UTF8 --no-sync >/dev/null
cat >>"$data/postgres/postgresql.conf" <<CONF
listen_addresses = '127.0.0.1'
port = $port
unix_socket_directories = ''
max_connections = 300
timezone = UTC
ssl = on
ssl_cert_file = '$data/server.pem'
ssl_key_file = '$data/server.key'
CONF
"$work/pg_ctl" start || { cat "$data/postgres.log" >&2; exit 1; }

PAE_POSTGRES=postgres://admin:$password@127.0.0.1:$port/postgres PAE_POSTGRES_CERTS=$data \
    PAE_POSTGRES_CTL=$work/pg_ctl PATH=$work/client:$PATH "$@"
