#!/bin/sh
# Runs the MCP client against the reference servers from npm. Needs node and npm.
# Usage: .ci/mcp.sh CACHE_DIR
set -eu

version=2026.8.31
servers="${1:?usage: .ci/mcp.sh CACHE_DIR}/mcp-servers-$version"
mkdir -p "$servers"
servers=$(cd "$servers" && pwd)

if [ ! -e "$servers/installed" ]; then
    npm install --prefix "$servers" --save-exact --ignore-scripts --no-audit --no-fund \
        "@modelcontextprotocol/server-filesystem@$version" \
        "@modelcontextprotocol/server-everything@$version"
    touch "$servers/installed"
fi

cd "$(dirname "$0")/.."
PAE_MCP_BIN="$servers/node_modules/.bin" \
    "${CARGO:-cargo}" test --test it -- --ignored mcp::real::
