"""Run the GPU tests, then time the kernels and the models against their peers.

Each section is a process of its own, since a CUDA fault ends a process. It writes DIR/SECTION.log, and adds
each result to DIR/SECTION.jsonl when it has it.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import torch

# In running order, each with the most seconds that it may take. `agreement` reads `training`'s weights.
SECTIONS = {
    "tests": 200,
    "scan": 100,
    "sparse_conv": 120,
    "inference": 120,
    "training": 150,
    "pcm": 120,
    "agreement": 120,
}
_CHECKOUT = Path(__file__).parents[2]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("root", type=Path, help="SemanticKITTI with images, whole or in part")
    parser.add_argument("--out", type=Path, required=True, help="folder for the results")
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu: a tiny rehearsal")
    parser.add_argument("--seconds", type=float, default=500, help="for all sections together")
    parser.add_argument("--work", type=Path, help="keeps the cache and weights for another run")
    arguments = parser.parse_args()
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU. Rehearse with --device cpu.")
    if not (arguments.root / "dataset" / "sequences").is_dir():
        parser.error(f"{arguments.root} has no dataset/sequences.")
    return arguments


@contextmanager
def started(section: str, arguments: argparse.Namespace) -> Iterator[subprocess.Popen[bytes]]:
    if section == "tests":
        command = ["pytest", "-m", "gpu", "-v", "--tb=short", "--continue-on-collection-errors"]
    else:
        folders = (str(folder.resolve()) for folder in (arguments.root, arguments.out, arguments.work))
        command = ["benchmarks.gpu.section", section, arguments.device, *folders]
    (arguments.out / f"{section}.jsonl").unlink(missing_ok=True)
    with (arguments.out / f"{section}.log").open("wb") as log:
        process = subprocess.Popen(
            [sys.executable, "-um", *command], cwd=_CHECKOUT, stdout=log, stderr=log, start_new_session=True
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # with its loader's workers
        process.wait()


def finish(section: str, process: subprocess.Popen[bytes], seconds: float, out: Path) -> bool:
    began = time.monotonic()
    try:
        verdict = f"failed with status {status}" if (status := process.wait(seconds)) else "done"
    except subprocess.TimeoutExpired:
        verdict = "ran out of time"
    print(f"== {section}: {verdict} after {time.monotonic() - began:.0f} s")
    results, log = out / f"{section}.jsonl", out / f"{section}.log"
    if results.exists():
        print(results.read_text(), end="")
    if verdict != "done" or section == "tests":
        print(*log.read_text(errors="replace").splitlines()[-8:], sep="\n")
    sys.stdout.flush()
    return verdict == "done"


def main() -> None:
    arguments = parse_arguments()
    arguments.out.mkdir(parents=True, exist_ok=True)
    deadline, passed = time.monotonic() + arguments.seconds, []
    with ExitStack() as stack:
        arguments.work = arguments.work or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        # The cache is built during the tests, and is finished before anything is timed.
        reads_cache = set(arguments.sections) - {"tests", "scan", "sparse_conv"}
        cache = stack.enter_context(started("cache", arguments)) if reads_cache else None
        for section in (name for name in SECTIONS if name in arguments.sections):
            if cache and section != "tests":
                passed.append(finish("cache", cache, deadline - time.monotonic(), arguments.out))
                cache = None
            seconds = min(SECTIONS[section], deadline - time.monotonic())
            with started(section, arguments) as process:
                passed.append(finish(section, process, seconds, arguments.out))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
