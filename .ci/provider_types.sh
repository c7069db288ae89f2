#!/usr/bin/env bash
# Checks the requests that pae sends against the types in OpenAI's, Anthropic's and Google's own SDKs, and against
# OpenAI's OpenAPI document if the outside data is there. No provider is contacted. Needs python3.
#
# Usage: .ci/provider_types.sh CACHE_FOLDER [CARGO_TEST_ARGUMENTS]
set -euo pipefail

mkdir -p "${1:?give a cache folder}"
sdks=$(cd "$1" && pwd)/sdks
shift
cd "$(dirname "$0")/.."

[[ -x $sdks/bin/python ]] || python3 -m venv "$sdks"
"$sdks/bin/pip" install --quiet --no-compile --disable-pip-version-check \
    openai==3.76.1 anthropic==2.25.0 google-genai==3.12.0 jsonschema==4.26.0 PyYAML==6.0.5

spec=${PAE_DATA:-$PWD/../shared/data}/openapi/openai/openapi.yaml
[[ ! -f $spec ]] || export PAE_TEST_OPENAI_SPEC=$spec

# With no package named, cargo reuses what a plain `cargo test` has built.
PAE_TEST_SDK_PYTHON=$sdks/bin/python cargo test "$@" --test it -- --ignored provider_types::real |
    tee "$sdks/tests.txt"
grep -q 'result: ok\. 1 passed' "$sdks/tests.txt" || { echo "the requests were not checked" >&2; exit 1; }
