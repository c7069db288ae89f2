#!/usr/bin/env bash
# Tests the model adapters against real ollama and llama-server processes, and the embedded model against the
# hub, all with SmolLM2-135M. Needs micromamba, curl and python3.
#
# Usage: .ci/models.sh CACHE_FOLDER [CARGO_TEST_ARGUMENTS]
# It is a subshell, so that sourcing it leaves no traps or variables behind.
(
set -euo pipefail

mkdir -p "${1:?give a cache folder}"
cache=$(cd "$1" && pwd)
shift
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# A prefix each: ollama crashes when it finds llama.cpp's ggml libraries beside it.
install() {
    [[ -f $cache/$1/installed ]] && return
    rm -rf "${cache:?}/$1"
    micromamba create --yes --quiet --prefix "$cache/$1" --override-channels --channel conda-forge "$1=*=cpu*"
    touch "$cache/$1/installed"
}
install ollama
install llama.cpp
ollama=$cache/ollama/bin/ollama

weights=$cache/smol135
mkdir -p "$weights"
for file in config.json tokenizer.json tokenizer_config.json special_tokens_map.json model.safetensors; do
    [[ -f $weights/$file ]] && continue
    curl --fail --silent --show-error --location --retry 3 --output "$weights/$file.part" \
        "${HF_ENDPOINT:-https://huggingface.co}/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main/$file"
    mv "$weights/$file.part" "$weights/$file"
done

scratch=$(mktemp -d)
servers=()
stop() {
    local status=$?
    ((${#servers[@]} == 0)) || kill "${servers[@]}" 2>/dev/null || true
    wait
    ((status == 0)) || tail -n 20 "$scratch"/*.log >&2 || true
    rm -rf "$scratch"
}
trap stop EXIT

free_port() {
    python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

await() {
    curl --fail --silent --noproxy '*' --retry 90 --retry-delay 1 --retry-all-errors --output /dev/null "$1"
}

OLLAMA_HOST=127.0.0.1:$(free_port)
export OLLAMA_HOST OLLAMA_MODELS=$scratch/ollama OLLAMA_NO_CLOUD=1
HOME=$scratch "$ollama" serve >"$scratch/ollama.log" 2>&1 &
servers+=($!)
await "http://$OLLAMA_HOST"
cat >"$scratch/Modelfile" <<END
FROM $weights
TEMPLATE """{{- range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
PARAMETER num_thread 1
END
"$ollama" create smol135 --quantize q8_0 --file "$scratch/Modelfile" >"$scratch/create.log" 2>&1
cat >"$scratch/Modelfile" <<END
FROM smol135
TEMPLATE """{{- range .Tools }}{{ .Function.Name }}
{{ end }}{{- range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
END
"$ollama" create smol135-tools --file "$scratch/Modelfile" >>"$scratch/create.log" 2>&1
gguf=$("$ollama" show smol135 --modelfile | sed -n 's/^FROM //p')

port=$(free_port)
"$cache/llama.cpp/bin/llama-server" --model "$gguf" --host 127.0.0.1 --port "$port" --ctx-size 2048 --parallel 1 \
    --threads 1 --jinja >"$scratch/llama-server.log" 2>&1 &
servers+=($!)
await "http://127.0.0.1:$port/health"

# With no package named, cargo reuses what a plain `cargo test` has built.
PAE_TEST_OLLAMA=http://$OLLAMA_HOST PAE_TEST_LLAMA_SERVER=http://127.0.0.1:$port PAE_TEST_GGUF=$gguf \
    cargo test "$@" --test it -- --ignored --test-threads 1 real::model_ | tee "$scratch/tests.txt"
[[ $(grep -c '^test .*real::model_.* ok$' "$scratch/tests.txt") == 4 ]] || { echo "the four model tests did not all run" >&2; exit 1; }
)
