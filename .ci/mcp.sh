#!/bin/sh
# Runs the MCP client against real servers from npm and PyPI. Needs node, npm, python3, git and curl.
# Usage: .ci/mcp.sh CACHE_DIR
set -eu

mkdir -p "${1:?usage: .ci/mcp.sh CACHE_DIR}"
cache=$(cd "$1" && pwd)

# Usage: install npm|pip FOLDER PACKAGE...
install() {
    from=$1 folder=$2
    shift 2
    [ "$(cat "$folder/installed" 2>/dev/null)" != "$*" ] || return 0
    if [ "$from" = npm ]; then
        npm install --prefix "$folder" --save-exact --ignore-scripts --no-audit --no-fund "$@"
    else
        python3 -m venv "$folder"
        "$folder/bin/pip" install --quiet --disable-pip-version-check "$@"
    fi
    echo "$*" >"$folder/installed"
}

# Later versions of the memory, time and git servers declare output schemas; these stand for the many that do not.
install npm "$cache/mcp-node" \
    @modelcontextprotocol/server-filesystem@2026.8.31 \
    @modelcontextprotocol/server-everything@2026.8.31 \
    @modelcontextprotocol/server-memory@2025.9.25
install pip "$cache/mcp-untyped" mcp==1.30.0 mcp-server-time==2026.1.26 mcp-server-git==2026.1.14 mcp-server-sqlite==2025.4.25
install pip "$cache/mcp-sdk" mcp==2.4.1 mcp-server-time==2026.10.19

cd "$(dirname "$0")/.."
export PAE_MCP_BIN="$cache/mcp-node/node_modules/.bin" PAE_MCP_UNTYPED_BIN="$cache/mcp-untyped/bin" PAE_MCP_SDK_BIN="$cache/mcp-sdk/bin"
if [ -d ../shared/office ]; then
    PAE_OFFICE=$(cd ../shared/office && pwd)
    export PAE_OFFICE
    set --
else
    echo "The office tasks: NOT RUN, as there is no ../shared/office"
    set -- --skip mcp::real::office
fi
"${CARGO:-cargo}" test --test it -- --ignored mcp::real:: "$@"
