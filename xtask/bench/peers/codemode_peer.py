#!/usr/bin/env python3
"""Run a plan file as model-written code on pydantic-ai's CodeMode, and print one JSON line of measurements.

The model is a script. Its one reply comes at once, and is a good program for the plan, which submits the
final output itself, so no second request is made. With ``--sqlite`` each run is a DBOS workflow and each tool call a
DBOS step, in a store that is switched to WAL, as pae's is. Limits on calls are lifted and tracing is off.

Imports, building the agent, launching DBOS and one small run to warm up are outside ``run_s``. CodeMode starts a Monty
process for each run, which is inside. CPU time and memory include those processes.
"""

import argparse
import asyncio
import gc
import json
import os
import resource
import sqlite3
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import psutil
from langgraph_peer import Step, load_plan, peak_rss_mb, sleep_tool
from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart, UserPromptPart
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.usage import UsageLimits
from pydantic_ai_harness import CodeMode

NO_LIMIT = 10**9
# A trial this short is repeated, and its median taken, as for the Rust engines.
SHORT_S, REPEATS = 0.1, 15


class Outcome(BaseModel):
    calls: int
    total_ms: float


def stages(steps: list[Step]) -> list[list[Step]]:
    """The steps in stages, each as early or as late as it can be, whichever ends sooner."""
    early: dict[str, int] = {}
    for step in steps:
        early[step.id] = 1 + max((early[need] for need in step.depends_on), default=-1)
    count = max(early.values()) + 1
    late = dict.fromkeys(early, count - 1)
    for step in reversed(steps):
        for need in step.depends_on:
            late[need] = min(late[need], late[step.id] - 1)
    both = [[[step for step in steps if stage[step.id] == n] for n in range(count)] for stage in (early, late)]
    return min(both, key=lambda option: sum(max(step.ms for step in stage) for stage in option))


def program(steps: list[Step]) -> str:
    """The best that a model could write: a `gather` for each stage, and a loop for whatever repeats.

    CodeMode resumes a program only when all its pending calls have ended, so nothing finer than stages gains time.
    """
    lines = ["import asyncio", "results: list[float] = []"]
    for waits, alike in groupby([step.ms for step in stage] for stage in stages(steps)):
        if len(waits) == 1:
            lines.append(f"results += [await sleep(ms={waits[0]}) for _ in range({len(list(alike))})]")
        else:
            items = f"[{waits[0]}] * {len(waits)}" if len(set(waits)) == 1 else str(waits)
            lines += [f"results += await asyncio.gather(*[sleep(ms=ms) for ms in {items}])" for _ in alike]
    return "\n".join([*lines, "final_result(calls=len(results), total_ms=sum(results))"])


def scripted_model() -> FunctionModel:
    """Answers with its prompt as the program."""

    async def reply(messages: list[ModelMessage], _info: AgentInfo) -> ModelResponse:
        last = messages[-1].parts[-1]
        if len(messages) > 1 or not isinstance(last, UserPromptPart):
            raise RuntimeError(f"the program did not work at once: {last}")
        return ModelResponse(parts=[ToolCallPart("run_code", {"code": last.content})])

    return FunctionModel(reply)


def build(sqlite: str | None) -> Callable[[str], Awaitable[Outcome]]:
    async def sleep(ms: float) -> float:
        """Wait for `ms` milliseconds."""
        return await sleep_tool(ms)

    async def run(code: str) -> Outcome:
        return (await agent.run(code, usage_limits=UsageLimits(request_limit=None))).output

    limits: Any = {"max_suspensions": NO_LIMIT, "max_duration_seconds": 3600}
    capabilities: list[Any] = [CodeMode(allow_final_output=True, max_tool_calls=NO_LIMIT, resource_limits=limits)]
    tool: Any = sleep
    runner: Callable[[str], Awaitable[Outcome]] = run
    if sqlite:
        from dbos import DBOS
        from pydantic_ai.durable_exec.dbos import DBOSDurability

        with closing(sqlite3.connect(sqlite)) as store:
            store.execute("PRAGMA journal_mode = WAL")
        DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{sqlite}", "log_level": "ERROR"})
        capabilities.append(DBOSDurability())
        # DBOSDurability records model calls. A function tool is recorded only if it is a step.
        tool, runner = DBOS.step()(sleep), DBOS.workflow()(run)
    agent = Agent(scripted_model(), name="bench", output_type=Outcome, tools=[tool], capabilities=capabilities)
    if sqlite:
        DBOS.launch()
    return runner


class PeakMemory(threading.Thread):
    """Samples this process and its children. A child counts only what it does not share, so Monty's code counts once."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.peak_mb = 0.0
        self.cpu_s = 0.0

    def run(self) -> None:
        own = psutil.Process()
        while True:
            time.sleep(1)
            total = own.memory_info().rss
            for child in own.children():
                with suppress(psutil.Error):
                    memory = child.memory_info()
                    total += memory.rss - getattr(memory, "shared", 0)
            self.peak_mb, self.cpu_s = max(self.peak_mb, total / 2**20), time.thread_time()


def cpu_s() -> float:
    return sum(os.times()[:4])


def recorded_calls(sqlite: str) -> int:
    with closing(sqlite3.connect(sqlite)) as store:
        return int(store.execute("SELECT count(*) FROM operation_outputs WHERE function_name LIKE '%sleep'").fetchone()[0])


async def measure(steps: list[Step], sqlite: str | None, runs: int, at_once: int) -> dict[str, float]:
    run, code, slots = build(sqlite), program(steps), asyncio.Semaphore(at_once)
    expected = Outcome(calls=len(steps), total_ms=sum(step.ms for step in steps))
    await run(program([Step("a", 0, ())]))
    gc.collect()
    gc.freeze()
    memory = PeakMemory()
    memory.start()

    async def run_in_turn() -> Outcome:
        async with slots:
            return await run(code)

    async def trial() -> tuple[float, float]:
        started, cpu_started = time.perf_counter(), cpu_s() - memory.cpu_s
        outcomes = await asyncio.gather(*(run_in_turn() for _ in range(runs)))
        if any(outcome != expected for outcome in outcomes):
            raise RuntimeError("a run returned wrong or missing results")
        return time.perf_counter() - started, cpu_s() - memory.cpu_s - cpu_started

    trials = [await trial()]
    if trials[0][0] < SHORT_S:
        trials += [await trial() for _ in range(REPEATS - 1)]
    if sqlite and recorded_calls(sqlite) != 1 + len(trials) * runs * len(steps):
        raise RuntimeError("DBOS did not record every call")
    run_s, run_cpu_s = sorted(trials)[len(trials) // 2]
    return {"run_s": run_s, "run_cpu_s": run_cpu_s, "peak_rss_mb": max(memory.peak_mb, peak_rss_mb())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("plan", type=Path)
    parser.add_argument("--engine", choices=["codemode"], default="codemode")
    parser.add_argument("--sqlite", metavar="FILE", help="make runs durable with DBOS, in FILE")
    parser.add_argument("--runs", type=int, default=1, help="runs of the plan in this process")
    parser.add_argument("--at-once", type=int, default=100, help="the most runs, and so Monty processes, at one time")
    args = parser.parse_args()
    # Each Monty process takes several pipes.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    print(json.dumps(asyncio.run(measure(load_plan(args.plan), args.sqlite, args.runs, args.at_once))), flush=True)
    # Monty's threads sometimes abort the interpreter while it shuts down.
    os._exit(0)


if __name__ == "__main__":
    main()
