#!/usr/bin/env bash
# Drives the web console in Chromium. Needs node, npm and chromium. Screenshots are left in CACHE_DIR/screenshots.
# Usage: .ci/console.sh CACHE_DIR [CARGO_TEST_ARGUMENTS]
set -euo pipefail

NODE_PATH=$("$(dirname "$0")/node-tools.sh" "${1:?usage: .ci/console.sh CACHE_DIR}")
PAE_SCREENSHOTS=$(cd "$1" && pwd)/screenshots
CHROMIUM=$(command -v chromium) || { echo "chromium is not installed" >&2; exit 1; }
export NODE_PATH PAE_SCREENSHOTS CHROMIUM
shift
cd "$(dirname "$0")/.."

# With no package named, cargo reuses what a plain `cargo test` has built.
mkdir -p "$PAE_SCREENSHOTS"
cargo test "$@" --test it -- --ignored --nocapture console::real | tee "$PAE_SCREENSHOTS/tests.txt"
grep -q 'result: ok\. 1 passed' "$PAE_SCREENSHOTS/tests.txt" || { echo "the console was not tested" >&2; exit 1; }
