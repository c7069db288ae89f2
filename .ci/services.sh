#!/usr/bin/env bash
# Runs the API and database tools against a real Gitea and a real Postgres with TLS. Needs micromamba.
# Usage: .ci/services.sh CACHE_DIR [TEST_FILTER...]
set -euo pipefail

mkdir -p "${1:?usage: .ci/services.sh CACHE_DIR [TEST_FILTER...]}"
cache=$(cd "$1" && pwd)
shift
[[ $# -gt 0 ]] || set -- db::real:: services::real::
cd "$(dirname "$0")/.."

work=$(mktemp -d)
servers=()
trap 'kill "${servers[@]}" 2>/dev/null; wait; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

# Gitea does not run as root, and another user may be unable to read the cache. So only the downloads are kept there.
CONDA_PKGS_DIRS=$cache/conda-packages micromamba create --yes --quiet --prefix "$work/env" \
    --override-channels --channel conda-forge gitea=1.25.5
bin=$work/env/bin data=$work/data user=$(id -un)
mkdir -p "$data/custom/conf"
as_user=(env -i -C "$data" PATH="$bin:/usr/bin:/bin" HOME="$data" GITEA_WORK_DIR="$data")
if [[ $EUID -eq 0 ]]; then
    user=nobody
    as_user=(setpriv --reuid "$user" --regid "$(id -g "$user")" --clear-groups "${as_user[@]}")
fi
as_user+=(USER="$user")

free_port() {
    python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# wait_for NAME COMMAND...
wait_for() {
    for _ in $(seq 120); do
        "${@:2}" >/dev/null 2>&1 && return
        sleep 0.5
    done
    cat "$work/$1.log" >&2
    echo "$1 did not start" >&2
    exit 1
}

password=$(python3 -c 'import secrets; print(secrets.token_hex(12))')
gitea_port=$(free_port)
cat >"$data/custom/conf/app.ini" <<INI
RUN_USER = $user
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = $gitea_port
ROOT_URL = http://127.0.0.1:$gitea_port/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
INI
chmod 755 "$work"
chown -R "$user" "$data"

"${as_user[@]}" gitea migrate >"$work/gitea.log"
"${as_user[@]}" gitea admin user create --username ci --email ci@example.com --password "$password" \
    --must-change-password=false >>"$work/gitea.log"
PAE_GITEA_TOKEN=$("${as_user[@]}" gitea admin user generate-access-token --username ci --scopes all --raw)
"${as_user[@]}" gitea web >>"$work/gitea.log" 2>&1 &
servers+=($!)

export PAE_GITEA=127.0.0.1:$gitea_port PAE_GITEA_TOKEN
wait_for gitea curl --fail --noproxy '*' "http://$PAE_GITEA/api/healthz"

.ci/with_postgres.sh "$cache" "${CARGO:-cargo}" test --test it -- --ignored "$@"
