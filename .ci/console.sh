#!/bin/sh
# Drives the web console in Chromium. Needs node, npm and chromium. Screenshots are left in CACHE_DIR/screenshots.
# Usage: .ci/console.sh CACHE_DIR
set -eu

NODE_PATH=$("$(dirname "$0")/node-tools.sh" "${1:?usage: .ci/console.sh CACHE_DIR}")
PAE_SCREENSHOTS=$(cd "$1" && pwd)/screenshots
CHROMIUM=$(command -v chromium)
export NODE_PATH PAE_SCREENSHOTS CHROMIUM

cd "$(dirname "$0")/.."
"${CARGO:-cargo}" test --test it -- --ignored --nocapture console::real
