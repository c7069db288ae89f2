#!/usr/bin/env python3
"""Run a plan file on DBOS, in the Postgres at $PAE_POSTGRES, and print one JSON line of measurements.

Engines:
    sync       A plain workflow that calls the steps in order. DBOS's fastest way for a chain.
    async      An async workflow in which each step waits only for its own dependencies.
    processes  The same, with the runs shared out among one process for each core.

Imports, migrations, connecting and one warm-up run are outside ``run_s``.
"""

import argparse
import asyncio
import gc
import json
import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from dbos import DBOS
from langgraph_peer import Results, Step, load_plan, peak_rss_mb, sleep_tool

# The plan is code to DBOS, so it is not passed to each workflow and stored with it.
PLAN: list[Step] = []


@DBOS.step()
def sleep_step(ms: float) -> float:
    if ms:
        time.sleep(ms / 1000)
    return ms


@DBOS.workflow()
def in_order(steps: int) -> Results:
    return {step.id: sleep_step(step.ms) for step in PLAN[:steps]}


@DBOS.workflow()
async def as_graph(steps: int) -> Results:
    tasks: dict[str, asyncio.Task[float]] = {}
    # Ids are drawn in plan order, or a recovery would hand steps each other's results.
    reserved = {step.id: DBOS.reserve_step() for step in PLAN[:steps]}

    async def run_step(step: Step) -> float:
        for dependency in step.depends_on:
            await tasks[dependency]
        return await reserved[step.id].run_async(None, sleep_tool, step.ms)

    for step in PLAN[:steps]:
        tasks[step.id] = asyncio.create_task(run_step(step))
    return {step_id: await task for step_id, task in tasks.items()}


def measure(args: argparse.Namespace, runs: int, wait_for_others: Callable[[], object]) -> dict[str, float]:
    PLAN[:] = load_plan(args.plan)
    DBOS(
        config={
            "name": "bench",
            "executor_id": str(os.getpid()),
            "system_database_url": os.environ["PAE_POSTGRES"].replace("postgres://", "postgresql://"),
            "dbos_system_schema": args.schema,
            "log_level": "ERROR",
            # Both spend less CPU than DBOS's defaults: no ping before each use of a connection, and few threads,
            # since they only take turns at the interpreter's lock.
            "db_engine_kwargs": {"pool_pre_ping": False},
            "max_executor_threads": args.threads,
        }
    )
    DBOS.launch()

    def run_all(runs: int, steps: int) -> list[Results]:
        async def gather() -> list[Results]:
            return await asyncio.gather(*(as_graph(steps) for _ in range(runs)))

        return [in_order(steps) for _ in range(runs)] if args.engine == "sync" else loop.run_until_complete(gather())

    loop = asyncio.new_event_loop()
    run_all(min(runs, 20), 1)
    gc.collect()
    gc.freeze()
    wait_for_others()
    started, cpu_started = time.perf_counter(), time.process_time()
    outcomes = run_all(runs, len(PLAN))
    sample = {"run_s": time.perf_counter() - started, "run_cpu_s": time.process_time() - cpu_started}
    if outcomes != [{step.id: step.ms for step in PLAN}] * runs:
        raise RuntimeError("DBOS returned wrong or missing results")
    DBOS.destroy()
    return sample | {"peak_rss_mb": peak_rss_mb()}


def measure_in_processes(args: argparse.Namespace) -> dict[str, float]:
    count, context = min(os.cpu_count() or 1, args.runs), multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(count, context) as pool:
        barrier = manager.Barrier(count, timeout=120)
        shares = [len(range(first, args.runs, count)) for first in range(count)]
        samples = list(pool.map(measure, [args] * count, shares, [barrier.wait] * count))
    return {field: (max if field == "run_s" else sum)(sample[field] for sample in samples) for field in samples[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("plan", type=Path)
    parser.add_argument("--engine", choices=["sync", "async", "processes"], default="async")
    parser.add_argument("--schema", required=True, help="where DBOS keeps its tables")
    parser.add_argument("--runs", type=int, default=1, help="runs of the plan, at once unless the engine is sync")
    parser.add_argument("--threads", type=int, default=4, help="DBOS's max_executor_threads")
    args = parser.parse_args()
    alone = args.engine != "processes"
    print(json.dumps(measure(args, args.runs, lambda: None) if alone else measure_in_processes(args)))


if __name__ == "__main__":
    main()
