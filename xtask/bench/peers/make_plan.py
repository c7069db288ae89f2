#!/usr/bin/env python3
"""Generate a benchmark plan: JSON on stdout, its critical path on stderr.

Shapes:
    chain N    N steps, each depending on the one before.
    wide N     One source, N - 2 parallel steps, one sink.
    layered N  Random layers of 3-8 steps; each step has one parent in the layer
               above and up to two more from any earlier layer. Latencies are
               log-normal with median --ms (default 50) and --sigma.
    report     A 12-step customer report. The steps and their latencies are invented.
"""

import argparse
import json
import math
import random
import sys
from typing import Any

Step = dict[str, Any]

# (id, milliseconds, dependencies)
REPORT: list[tuple[str, int, list[str]]] = [
    ("crm", 60, []),
    ("orders", 120, ["crm"]),
    ("tickets", 80, ["crm"]),
    ("contracts", 50, ["crm"]),
    ("news", 400, ["crm"]),
    ("financials", 150, ["crm"]),
    ("competitors", 250, ["crm"]),
    ("purchase_trends", 350, ["orders", "contracts"]),
    ("sentiment", 200, ["tickets"]),
    ("news_digest", 100, ["news", "competitors"]),
    ("risk", 150, ["purchase_trends", "sentiment", "financials"]),
    ("report", 300, ["risk", "news_digest"]),
]


def step(step_id: str, ms: int, depends_on: list[str]) -> Step:
    return {"id": step_id, "tool": "sleep", "params": {"ms": ms}, "depends_on": depends_on}


def chain(n: int, ms: int) -> list[Step]:
    return [step(f"s{i}", ms, [f"s{i - 1}"] if i else []) for i in range(n)]


def wide(n: int, ms: int) -> list[Step]:
    middle = [f"s{i}" for i in range(1, n - 1)]
    return [step("s0", ms, []), *(step(m, ms, ["s0"]) for m in middle), step(f"s{n - 1}", ms, middle)]


def layered(n: int, median_ms: int, sigma: float, seed: int) -> list[Step]:
    rng = random.Random(seed)
    steps: list[Step] = []
    above: list[str] = []
    while len(steps) < n:
        earlier = [s["id"] for s in steps]
        layer = [f"s{i}" for i in range(len(steps), min(n, len(steps) + rng.randint(3, 8)))]
        for step_id in layer:
            parents = {rng.choice(above), *rng.sample(earlier, rng.randint(0, 2))} if above else set()
            ms = max(1, round(rng.lognormvariate(math.log(median_ms), sigma)))
            steps.append(step(step_id, ms, sorted(parents)))
        above = layer
    return steps


def analyse(steps: list[Step]) -> dict[str, Any]:
    """The critical path, and the best a stage barrier can do. Steps are in dependency order."""
    finish: dict[str, int] = {}
    via: dict[str, str | None] = {}
    depth: dict[str, int] = {}
    slowest: dict[int, int] = {}
    for s in steps:
        step_id, ms = s["id"], s["params"]["ms"]
        parent = via[step_id] = max(s["depends_on"], key=finish.__getitem__, default=None)
        finish[step_id] = ms + (finish[parent] if parent else 0)
        level = depth[step_id] = 1 + max((depth[d] for d in s["depends_on"]), default=-1)
        slowest[level] = max(slowest.get(level, 0), ms)
    path = [max(finish, key=lambda i: (finish[i], depth[i]))]
    while parent := via[path[-1]]:
        path.append(parent)
    return {
        "steps": len(steps),
        "critical_path_ms": finish[path[0]],
        "barrier_ms": sum(slowest.values()),
        "serial_ms": sum(s["params"]["ms"] for s in steps),
        "critical_path": path[::-1],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shape", choices=["chain", "wide", "layered", "report"])
    parser.add_argument("n", type=int, nargs="?", default=50)
    parser.add_argument("--ms", type=int, default=0, help="step latency (layered: the median)")
    parser.add_argument("--sigma", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.n < 3:
        parser.error("n must be at least 3")
    if args.shape == "report":
        steps = [step(*row) for row in REPORT]
    elif args.shape == "layered":
        steps = layered(args.n, args.ms or 50, args.sigma, args.seed)
    else:
        steps = (chain if args.shape == "chain" else wide)(args.n, args.ms)
    print(json.dumps({"goal": f"{args.shape} benchmark", "steps": steps}))
    print(json.dumps(analyse(steps)), file=sys.stderr)


if __name__ == "__main__":
    main()
