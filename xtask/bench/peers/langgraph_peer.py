#!/usr/bin/env python3
"""Run a plan file on a Python peer of pae and print one JSON line of measurements.

A plan is ``{"goal": ..., "steps": [{"id", "tool", "params", "depends_on"}, ...]}``.
The only tool is ``sleep``, which waits ``params.ms`` milliseconds (0 is a no-op).

Engines:
    langgraph   LangGraph's StateGraph: one async node per step, join edges.
    functional  LangGraph's functional API: one @task per step, which waits only
                for its own dependencies, so there is no superstep barrier.
    asyncio     Plain eager task-per-step executor (the LLMCompiler style).
    waves       Stage barrier: run all ready steps, wait for all of them, repeat.

Imports, plan parsing and database set-up are outside ``build_s`` and ``run_s``.
"""

import argparse
import asyncio
import gc
import json
import os
import resource
import sys
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Annotated, Any, TypedDict

# Tracing would use the network and distort the timings.
for _prefix in ("LANGSMITH", "LANGCHAIN"):
    os.environ[f"{_prefix}_TRACING"] = os.environ[f"{_prefix}_TRACING_V2"] = "false"

Results = dict[str, float]
Runner = Callable[[], Awaitable[Results]]


@dataclass(frozen=True)
class Step:
    id: str
    ms: float
    depends_on: tuple[str, ...]


def load_plan(path: Path) -> list[Step]:
    """Read a plan and return its steps in dependency order."""
    steps: dict[str, Step] = {}
    for raw in json.loads(path.read_text())["steps"]:
        if raw["tool"] != "sleep":
            raise ValueError(f"step {raw['id']}: unknown tool {raw['tool']!r}")
        if raw["id"] in steps:
            raise ValueError(f"duplicate step {raw['id']}")
        steps[raw["id"]] = Step(raw["id"], raw["params"]["ms"], tuple(raw.get("depends_on", ())))
    order = TopologicalSorter({s.id: s.depends_on for s in steps.values()}).static_order()
    return [steps[step_id] for step_id in order]


async def sleep_tool(ms: float) -> float:
    if ms:
        await asyncio.sleep(ms / 1000)
    return ms


def build_asyncio(steps: list[Step], _saver: Any) -> Runner:
    async def run() -> Results:
        tasks: dict[str, asyncio.Task[float]] = {}

        async def run_step(step: Step) -> float:
            for dependency in step.depends_on:
                await tasks[dependency]
            return await sleep_tool(step.ms)

        for step in steps:
            tasks[step.id] = asyncio.create_task(run_step(step))
        return {step_id: await task for step_id, task in tasks.items()}

    return run


def build_waves(steps: list[Step], _saver: Any) -> Runner:
    # Rescanning every step for each wave is common. Computing the waves once gives
    # the same schedule, so only the cost of the barrier itself is measured.
    depth: dict[str, int] = {}
    waves: dict[int, list[Step]] = {}
    for step in steps:
        depth[step.id] = 1 + max((depth[d] for d in step.depends_on), default=-1)
        waves.setdefault(depth[step.id], []).append(step)

    async def run() -> Results:
        results: Results = {}
        for level in range(len(waves)):
            outputs = await asyncio.gather(*(sleep_tool(s.ms) for s in waves[level]))
            results.update(zip((s.id for s in waves[level]), outputs))
        return results

    return run


def invoker(graph: Any, steps: list[Step], durable: bool) -> Callable[[], Awaitable[Any]]:
    """Invoke a LangGraph graph on a fresh thread, with room for the longest chain."""
    options = {"durability": "sync"} if durable else {}

    async def invoke() -> Any:
        config = {"recursion_limit": len(steps) + 10, "configurable": {"thread_id": uuid.uuid4().hex}}
        return await graph.ainvoke({"results": {}}, config, **options)

    return invoke


def merge(left: Results, right: Results) -> Results:
    return left | right


class State(TypedDict):
    # Parallel nodes write to one key, so it needs a reducer.
    results: Annotated[Results, merge]


def build_langgraph(steps: list[Step], saver: Any) -> Runner:
    from langgraph.graph import START, StateGraph

    def make_node(step: Step) -> Any:
        async def node(state: State) -> State:
            return {"results": {step.id: await sleep_tool(step.ms)}}

        return node

    builder = StateGraph(State)
    for step in steps:
        builder.add_node(step.id, make_node(step))
        if len(step.depends_on) > 1:
            builder.add_edge(list(step.depends_on), step.id)  # A list waits for all.
        else:
            builder.add_edge(step.depends_on[0] if step.depends_on else START, step.id)
    invoke = invoker(builder.compile(checkpointer=saver), steps, saver is not None)

    async def run() -> Results:
        results: Results = (await invoke())["results"]
        return results

    return run


def build_functional(steps: list[Step], saver: Any) -> Runner:
    from langgraph.func import entrypoint, task

    by_id = {step.id: step for step in steps}

    @entrypoint(checkpointer=saver)
    async def workflow(_input: dict[str, Any]) -> Results:
        futures: dict[str, Any] = {}

        @task
        async def run_step(step_id: str) -> float:
            for dependency in by_id[step_id].depends_on:
                await asyncio.shield(futures[dependency])
            return await sleep_tool(by_id[step_id].ms)

        # Call every task up front, in plan order, and wait inside the task. LangGraph
        # matches saved results to tasks by call order, so calling each task when its
        # dependencies finish would hand steps each other's results after a resume.
        for step in steps:
            futures[step.id] = run_step(step.id)
        return dict(zip(futures, await asyncio.gather(*futures.values())))

    return invoker(workflow, steps, saver is not None)


ENGINES: dict[str, Callable[[list[Step], Any], Runner]] = {
    "langgraph": build_langgraph,
    "functional": build_functional,
    "asyncio": build_asyncio,
    "waves": build_waves,
}
LANGGRAPH_ENGINES = ("langgraph", "functional")


def peak_rss_mb() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


async def measure(engine: str, steps: list[Step], sqlite: str | None, runs: int) -> dict[str, Any]:
    async with AsyncExitStack() as stack:
        started = time.perf_counter()
        saver = None
        if engine in LANGGRAPH_ENGINES:
            import langgraph.func
            import langgraph.graph  # noqa: F401  (imported here to keep it out of build_s)
        if sqlite:
            from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
        import_s = time.perf_counter() - started
        if sqlite:
            saver = await stack.enter_async_context(AsyncSqliteSaver.from_conn_string(sqlite))
            await saver.setup()

        # Otherwise one full collection of the imported modules lands inside a short run.
        gc.collect()
        gc.freeze()

        started = time.perf_counter()
        run = ENGINES[engine](steps, saver)
        build_s = time.perf_counter() - started

        started, cpu_started = time.perf_counter(), time.process_time()
        outcomes = await asyncio.gather(*(run() for _ in range(runs)))
        run_s, run_cpu_s = time.perf_counter() - started, time.process_time() - cpu_started

    rss = peak_rss_mb()
    expected = {step.id: step.ms for step in steps}
    if any(outcome != expected for outcome in outcomes):
        raise RuntimeError("an engine returned wrong or missing results")
    return {
        "engine": engine + ("+sqlite" if sqlite else ""),
        "steps": len(steps),
        "runs": runs,
        "import_s": round(import_s, 6),
        "build_s": round(build_s, 6),
        "run_s": round(run_s, 6),
        "run_cpu_s": round(run_cpu_s, 6),
        "peak_rss_mb": round(rss, 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("plan", type=Path)
    parser.add_argument("--engine", choices=ENGINES, default="langgraph")
    parser.add_argument("--sqlite", metavar="FILE", help='checkpoint to FILE with durability="sync"')
    parser.add_argument("--runs", type=int, default=1, help="concurrent runs of the plan in this process")
    args = parser.parse_args()
    if args.sqlite and args.engine not in LANGGRAPH_ENGINES:
        parser.error("--sqlite needs a LangGraph engine")
    print(json.dumps(asyncio.run(measure(args.engine, load_plan(args.plan), args.sqlite, args.runs))))


if __name__ == "__main__":
    main()
