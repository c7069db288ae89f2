#!/usr/bin/env python3
"""Fill `corpus/` with the inputs of the tests: their string literals, their JSON and their files."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
CORE = ["crates/pae-core/tests/it/**/*.rs", "crates/pae-core/src/plan/expr/tests.rs", "docs/plans.md"]

# For each target: where its inputs are, and what one of them contains.
SOURCES = {
    "plan": ([*CORE, "docs/builtins.md", "crates/pae-cli/tests/it/*.rs"], r'"(tool|steps)"'),
    "reference": (CORE, r"^[^\n]*\$\{[^\n]*$"),
    "condition": (CORE, r"^[^\n\"]*\$\{[^\n]*\}( [<>=!&|]|\)|$)"),
    "calc": (["crates/pae-tools/tests/it/builtin/calc.rs"], r"."),
    "reply": (["crates/pae-planner/tests/it/*.rs", "crates/pae-planner/src/extract/*.rs"], r"[{\[]"),
    "openapi": (["crates/pae-tools/tests/it/openapi/*.rs", "crates/pae-tools/tests/fixtures/*.yaml"], r"paths"),
}


def inputs(file: Path) -> Iterator[str]:
    text = file.read_text()
    if file.suffix == ".yaml":
        yield text
        return
    for raw, plain in re.findall(r'r#"(.*?)"#|"((?:[^"\\]|\\.)*)"', text, re.DOTALL):
        yield raw or plain.replace("\\n", "\n").replace('\\"', '"').replace("\\\\", "\\")
    for start in re.finditer(r"json!\(|```json\n", text):
        with suppress(ValueError):
            rest = re.sub(r",(\s*[}\]])", r"\1", text[start.end() : start.end() + 4096])
            yield json.dumps(json.JSONDecoder().raw_decode(rest)[0])


def main() -> None:
    for target, (patterns, wanted) in SOURCES.items():
        files = [file for pattern in patterns for file in ROOT.glob(pattern)]
        seeds = {text for file in files for text in inputs(file) if re.search(wanted, text)}
        folder = HERE / "corpus" / target
        folder.mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            (folder / hashlib.sha256(seed.encode()).hexdigest()[:16]).write_text(seed)
        print(f"{target}: {len(seeds)} seeds")


if __name__ == "__main__":
    main()
