#!/usr/bin/env python3
"""Follows the README, getting-started and each guide as a reader would, and compares what the commands print.

Usage: .ci/guides.py PAE_BINARY [PAGE...]
Needs bash, curl, jq and sqlite3. A page starts at the top of a temporary checkout, with a temporary home folder.

Every fenced block of a page must be one of these, so that none goes untested in silence:

    A `console` block         Each line that starts with `$ ` is run, and must print the lines under it and exit with 0.
                              `…` stands for any text within a line, or for any lines if it stands alone.
                              Runs of spaces count as one, and blank lines do not count.
    After "Save … as `F`:"    The block is written to the file F, in the first terminal's current folder.
    After "Add … to `F`:"     The block is appended to F.
    After "… the plan, [`F`](…):"  The block must equal the file F of the checkout.
    A `rust` block            It is left to the doctests, so examples/src/lib.rs must include the page.

A comment on the line before a block, which readers do not see, changes that:

    <!-- exit N -->           One command of the block exits with N.
    <!-- second terminal -->  The block runs in a second shell, and its last command is a server that keeps running.
                              A server that was running there is stopped first.
    <!-- skip: REASON -->     The block is not run, and the reason is printed.

The ports 7420 and 8000 are replaced by free ones wherever a page has them.
"""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PORTS = ("7420", "8000")
TIMEOUT_SECONDS = 60
FINISHED = "\x1e"


class Failure(Exception):
    """A page does not do what it says."""


@dataclass
class Block:
    line: int
    language: str
    body: str
    marker: str
    introduction: str


def blocks(page: str) -> Iterator[Block]:
    fence = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w*)[^\n]*\n(.*?)^```$", re.MULTILINE | re.DOTALL)
    found = list(fence.finditer(page))
    if page.count("```") != 2 * len(found):
        raise Failure("a fenced block is indented or is not closed")
    for match in found:
        before = page[: match.start()]
        paragraph = " ".join(before.rstrip().rpartition("\n\n")[2].split())
        yield Block(before.count("\n") + 1, match[2], match[3], match[1] or "", paragraph)


def commands(body: str) -> Iterator[tuple[str, str]]:
    """Each command, with the lines that a backslash joins to it, and what it should print."""
    before, *parts = re.split(r"^\$ ((?:.*\\\n)*.*)\n", body, flags=re.MULTILINE)
    if before or not parts:
        raise Failure("a console block must start with `$ `")
    yield from zip(parts[::2], parts[1::2], strict=True)


def matches(expected: str, printed: str) -> bool:
    def lines(text: str) -> list[str]:
        return [" ".join(line.split()) + "\n" for line in text.splitlines() if line.strip()]

    pattern = "".join(
        r"(?:.*\n)*" if line == "…\n" else ".*".join(map(re.escape, line.split("…"))) for line in lines(expected)
    )
    return re.fullmatch(pattern, "".join(lines(printed))) is not None


class Terminal:
    """A shell that keeps its folder and variables from one command to the next."""

    def __init__(self, folder: Path, environment: dict[str, str], log: Path) -> None:
        self.log = log
        self.busy = False
        with log.open("ab") as output:
            self.shell = subprocess.Popen(
                ["bash"],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=folder,
                env=environment,
                start_new_session=True,
            )
        # The shell outlives the signal that stops a server. That is SIGTERM, as a background job may ignore SIGINT.
        self.run("set -o pipefail; trap : TERM")

    def run(self, command: str) -> tuple[str, int]:
        self.send(command)
        printed, status, _ = self.wait(lambda text: text.count(FINISHED) == 2).split(FINISHED)
        self.busy = False
        return printed, int(status)

    def serve(self, command: str, expected: str) -> None:
        if not expected.strip():
            raise Failure(f"the page must show what `{command}` prints once it is ready")
        self.send(command)
        printed = self.wait(lambda text: FINISHED in text or matches(expected, text))
        if FINISHED in printed:
            raise Failure(f"`{command}` ended, and printed:\n{printed.partition(FINISHED)[0]}")

    def stop_server(self) -> None:
        if self.busy:
            os.killpg(self.shell.pid, signal.SIGTERM)
            self.wait(lambda text: text.count(FINISHED) == 2)
            self.busy = False

    def send(self, command: str) -> None:
        assert self.shell.stdin
        self.log.write_bytes(b"")
        self.busy = True
        self.shell.stdin.write(f"{{ {command}\n}} </dev/null; printf '{FINISHED}%d{FINISHED}' $?\n".encode())
        self.shell.stdin.flush()

    def wait(self, is_enough: Callable[[str], bool]) -> str:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not is_enough(text := self.log.read_text(encoding="utf-8", errors="replace")):
            if self.shell.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"the shell ended or the command took too long. It printed:\n{text}")
            time.sleep(0.02)
        return text

    def close(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.shell.pid, signal.SIGKILL)
        self.shell.communicate()


def run_console(block: Block, terminal: Terminal) -> int:
    """Gives the number of commands that ran."""
    steps = list(commands(block.body))
    count = len(steps)
    terminal.stop_server()
    server = steps.pop() if block.marker == "second terminal" else None
    wanted = [int(block.marker.removeprefix("exit "))] if block.marker.startswith("exit ") else []
    statuses = []
    for command, expected in steps:
        printed, status = terminal.run(command)
        if not matches(expected, printed):
            raise Failure(f"$ {command}\n--- the page says:\n{expected}--- it exited with {status}:\n{printed}")
        statuses += [status] if status else []
    if statuses != wanted:
        raise Failure(f"the exit codes other than 0 were {statuses}, and the page expects {wanted}")
    if server:
        terminal.serve(*server)
    return count


def follow_block(block: Block, page: str, first: Terminal, second: Terminal) -> int:
    """Gives the number of commands that ran."""
    if block.marker.startswith("skip: "):
        print(f"{page}:{block.line}: SKIPPED, {block.marker.removeprefix('skip: ')}")
    elif not re.fullmatch(r"|second terminal|exit \d+", block.marker):
        raise Failure(f"unknown marker `{block.marker}`")
    elif block.language == "console":
        return run_console(block, second if block.marker == "second terminal" else first)
    elif block.language == "rust":
        if f'include_str!("../../{page}")' not in (ROOT / "examples/src/lib.rs").read_text(encoding="utf-8"):
            raise Failure("the page has Rust, and examples/src/lib.rs does not make it a doctest")
    elif named := re.search(r"\b(Save|Add) [^.`]* (?:as|to) `([^`]+)`:$", block.introduction):
        path = Path(first.run("pwd")[0].strip()) / named[2]
        with path.open("w" if named[1] == "Save" else "a", encoding="utf-8") as file:
            file.write(block.body)
    elif named := re.search(r"the plan, \[`([^`]+)`]\(\S+\):$", block.introduction):
        if (ROOT / named[1]).read_text(encoding="utf-8") != block.body:
            raise Failure(f"the block differs from {named[1]}")
    else:
        raise Failure("the block is not run, saved or marked as skipped")
    return 0


def with_free_ports(text: str) -> str:
    with ExitStack() as held:
        free = {port: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for port in PORTS}
    return re.sub(rf"\b({'|'.join(PORTS)})\b", lambda match: str(free[match[0]]), text)


def follow(page: str, folder: Path, environment: dict[str, str]) -> bool:
    started, ran, line = time.monotonic(), 0, 1
    try:
        with (
            closing(Terminal(folder / "checkout", environment, folder / "first.log")) as first,
            closing(Terminal(folder / "checkout", environment, folder / "second.log")) as second,
        ):
            for block in blocks(with_free_ports((ROOT / page).read_text(encoding="utf-8"))):
                line = block.line
                ran += follow_block(block, page, first, second)
        if not ran:
            raise Failure("the page ran no command")
    except Failure as failure:
        print(f"{page}:{line}: FAILED: {failure}")
        return False
    print(f"{page}: ok, {ran} commands in {time.monotonic() - started:.1f} s")
    return True


def prepare(folder: Path, binary: Path) -> dict[str, str]:
    """Lays out what a reader has, and gives an environment that holds no key, model or proxy of the caller's."""
    for sample in ("examples/demo", "examples/guides"):
        shutil.copytree(ROOT / sample, folder / "checkout" / sample)
    for name in ("bin", "home"):
        (folder / name).mkdir()
    (folder / "bin/pae").symlink_to(binary)
    (folder / "bin/python3").symlink_to(Path(sys.executable).resolve())
    return {
        "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(folder / "home"),
        "PAE_DATA_DIR": str(folder / "data"),
        "LANG": "C.UTF-8",
        "TZ": "UTC",
    }


def main() -> int:
    if len(sys.argv) < 2 or not Path(sys.argv[1]).is_file():
        sys.exit("usage: .ci/guides.py PAE_BINARY [PAGE...]")
    if missing := [program for program in ("bash", "curl", "jq", "sqlite3") if not shutil.which(program)]:
        sys.exit(f"the guides need {', '.join(missing)}")
    guides = sorted(ROOT.glob("docs/guides/*.md"))
    if not guides:
        sys.exit("docs/guides has no page")
    everything = [ROOT / "README.md", ROOT / "docs/getting-started.md", *guides]
    pages = [Path(page).resolve() for page in sys.argv[2:]] or everything
    # Unwind on these too, so that the servers are stopped.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    # The pages share one home folder and store, as they do for a reader, so a run id that two of them use is found.
    with tempfile.TemporaryDirectory(prefix="pae-guides-") as name:
        environment = prepare(Path(name), Path(sys.argv[1]).resolve())
        passed = [follow(str(page.relative_to(ROOT)), Path(name), environment) for page in pages]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
