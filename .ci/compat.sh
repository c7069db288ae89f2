#!/usr/bin/env bash
# Checks that programs written against the release still build: compares the public API with the release's, by
# cargo-semver-checks, and compiles the release's examples against today's crates. Needs the repository's history.
# Usage: .ci/compat.sh CACHE_DIR
set -euo pipefail

release=214c20c
crates=(pae pae-core pae-exec pae-llm pae-planner pae-temporal pae-tools)
checker_version=0.51.0

mkdir -p "${1:?usage: .ci/compat.sh CACHE_DIR}"
cache=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."
root=$PWD
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Unoptimised, since building it takes far longer than running it.
checker=$cache/cargo-semver-checks-$checker_version
[[ -x $checker/bin/cargo-semver-checks ]] ||
    CARGO_TARGET_DIR=$work/checker CARGO_PROFILE_DEV_DEBUG=false \
        cargo install --quiet --locked --debug --root "$checker" "cargo-semver-checks@$checker_version"

# JSON output is unstable. Only rustdoc is told to allow it: in cargo's environment that would rebuild everything.
printf '#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc "$@"\n' >"$work/rustdoc"
chmod +x "$work/rustdoc"

# Describes the API of the workspace in the current folder, as one JSON file for each crate in the folder $1.
describe_api() {
    RUSTDOC=$work/rustdoc \
        RUSTDOCFLAGS="-Z unstable-options --output-format json --document-private-items --document-hidden-items --cap-lints allow" \
        cargo doc --quiet --workspace --all-features --lib --no-deps
    mkdir "$1"
    for crate in "${crates[@]}"; do
        mv "$CARGO_TARGET_DIR/doc/${crate//-/_}.json" "$1/$crate.json"
    done
}

# The release shares today's target folder, to reuse the dependencies. Cargo tells its packages from today's only if
# their versions differ.
baseline=$cache/api-$release-rust-$(rustc --version | cut -d' ' -f2)
if [[ ! -d $baseline ]]; then
    mkdir "$work/release"
    git archive "$release" | tar -x -C "$work/release"
    sed -i "s/^version = \"0.1.0\"/version = \"0.1.0+$release\"/" "$work/release/Cargo.toml"
    # The checker does not follow re-exports into other crates, and this one has moved to pae-core. It is checked by name below.
    sed -i 's/^pub enum Strategy/#[doc(hidden)] &/' "$work/release/crates/pae/src/stock.rs"
    cp Cargo.lock "$work/release"
    (cd "$work/release" && describe_api "$work/baseline")
    mv "$work/baseline" "$baseline"
fi
describe_api "$work/today"

for crate in "${crates[@]}"; do
    echo "$crate"
    "$checker/bin/cargo-semver-checks" semver-checks --release-type minor \
        --baseline-rustdoc "$baseline/$crate.json" --current-rustdoc "$work/today/$crate.json" || broken=1
    # The JSON says nothing of features. Cargo refuses one that no longer exists.
    features=$(git show "$release:crates/$crate/Cargo.toml" | sed -n '/^\[features]/,/^\[/s/^\([a-z-]*\) = .*/\1/p')
    cargo tree --package "$crate" --features "$features" --depth 0 >/dev/null || broken=1
done

# Usage: facade_names JSON_FILE
facade_names() {
    grep -o '"use":{"source":"[^"]*","name":"[^"]*"' "$1" | cut -d'"' -f10 | sort -u
}
facade_names "$baseline/pae.json" >"$work/names"
grep -qx Strategy "$work/names"
lost=$(facade_names "$work/today/pae.json" | comm -23 "$work/names" -)
[[ -z $lost ]] || { echo "pae no longer exports: $lost" >&2; broken=1; }

mkdir "$work/mixed"
cp -a Cargo.toml Cargo.lock examples "$work/mixed"
ln -s "$root/crates" "$root/xtask" "$root/docs" "$root/README.md" "$work/mixed"
git archive "$release" examples | tar -x -m -C "$work/mixed"
cd "$work/mixed"
sed -i "s/^version.workspace = true/version = \"0.1.0+$release\"/" examples/Cargo.toml examples/*/Cargo.toml
cargo check --quiet --workspace --all-features --lib --bins --examples

exit "${broken:-0}"
