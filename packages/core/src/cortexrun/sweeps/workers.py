"""Spreading a sweep over a machine's GPUs or cores, or over a Slurm cluster, through submitit."""

from __future__ import annotations

import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from cortexrun import hardware
from cortexrun.errors import InputError
from cortexrun.support.groups import grouped
from cortexrun.support.interrupts import on_interrupt
from cortexrun.support.progress import track
from cortexrun.sweeps.trials import Keep, Trial, run_batch

_LOCAL_MINUTES = 14 * 24 * 60
_SLURM_WORKERS = 16

Jobs = list[Any]
"""What an executor returns for each share of the work."""


@dataclass(frozen=True)
class Workers:
    """Runs trials in other processes, which store them where a single process would.

    `count` defaults to one for each GPU, or else for each core. `slurm` holds sbatch options.
    """

    where: Literal["local", "slurm"]
    logs: Path
    count: int | None = None
    slurm: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, batches: Sequence[Sequence[Trial]], keep: Keep) -> None:
        start = self._on_this_machine if self.where == "local" else self._on_slurm
        try:
            with start(batches, keep) as jobs:
                failures = [job.exception() for job in track(jobs, "Waiting for workers")]
        except (RuntimeError, OSError) as error:
            raise InputError(f"--spread {self.where}: {error}") from error
        if failed := sum(failure is not None for failure in failures):
            raise InputError(
                f"{failed} of {len(jobs)} workers stopped early; their logs are in {self.logs}. "
                "The finished models are kept: run the same command to resume."
            )

    @contextmanager
    def _on_this_machine(self, batches: Sequence[Sequence[Trial]], keep: Keep) -> Iterator[Jobs]:
        from filelock import FileLock

        gpus, cores = _visible_gpus(), _allowed_cores()
        shares = _shares(batches, self.count or len(gpus) or cores)
        limits = [{"OMP_NUM_THREADS": str(max(1, cores // len(shares)))} for _ in shares]
        for i, own in enumerate(limits if gpus else ()):
            own["CUDA_VISIBLE_DEVICES"] = gpus[i % len(gpus)]
            own["CORTEXRUN_GPU_SHARE"] = str(len(shares[i % len(gpus) :: len(gpus)]))
        self.logs.mkdir(parents=True, exist_ok=True)
        # The release of this lock, however this process ends, ends the workers.
        tether = self.logs.resolve() / f".tether-{os.getpid()}"
        with FileLock(tether), self._local_executor(len(shares)) as executor:
            with _deaf_to_ctrl_c():
                jobs = [
                    executor.submit(_work, share, keep, Path.cwd(), own, tether)
                    for share, own in zip(shares, limits, strict=True)
                ]
            yield jobs

    @contextmanager
    def _local_executor(self, count: int) -> Iterator[Any]:
        if not hasattr(signal, "SIGUSR2"):  # Windows, where submitit's workers cannot start
            from loky import ProcessPoolExecutor

            pool = ProcessPoolExecutor(count)
            yield pool
            pool.shutdown()
            return
        import submitit

        # submitit would take a % in the name of the user's folder for a placeholder.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            executor = submitit.LocalExecutor(folder)
            executor.update_parameters(timeout_min=_LOCAL_MINUTES)
            yield executor
            for log in Path(folder).glob("*_log.*"):
                shutil.copy(log, self.logs)

    @contextmanager
    def _on_slurm(self, batches: Sequence[Sequence[Trial]], keep: Keep) -> Iterator[Jobs]:
        import submitit

        if not shutil.which("sbatch"):
            raise InputError("--spread slurm: there is no sbatch here. Use --spread local.")
        if "%" in str(self.logs.resolve()):
            raise InputError(
                f"--spread slurm: Slurm takes the % in {self.logs.resolve().parent} for a "
                "placeholder. Give an --out without one."
            )
        executor, jobs = submitit.SlurmExecutor(self.logs), list[Any]()
        # Later sbatch lines win, so the user's options override these.
        executor.update_parameters(
            job_name="cortex-run", time=240, additional_parameters=self.slurm
        )
        with on_interrupt(lambda: [job.cancel(check=False) for job in jobs]):
            with executor.batch():
                for share in _shares(batches, self.count or _SLURM_WORKERS):
                    jobs.append(executor.submit(_work, share, keep, Path.cwd(), {}, None))
            yield jobs


def _allowed_cores() -> int:
    """Count the cores that this job may use, which on a cluster are few of the node's."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _visible_gpus() -> list[str]:
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = hardware.gpu_count()
    return named.split(",")[:count] if named else [str(index) for index in range(count)]


def _shares(batches: Sequence[Sequence[Trial]], count: int) -> list[list[list[Trial]]]:
    """Deal trials to workers: whole batches if there are enough, or else parts of them."""
    parts = -(-count // len(batches))
    pieces = [piece for batch in batches for piece in _split(batch, parts)]
    pieces = [[replace(x, folder=x.folder.resolve()) for x in piece] for piece in pieces]
    return [pieces[i::count] for i in range(min(count, len(pieces)))]


def _split(batch: Sequence[Trial], parts: int) -> list[list[Trial]]:
    """Split a batch, keeping each seed's trials together if it has enough: they share samples."""
    groups = grouped(range(len(batch)), lambda i: batch[i].all_settings.get("seed"))
    if len(groups) < parts:
        groups = [[i] for i in range(len(batch))]
    hands = (groups[first::parts] for first in range(min(parts, len(groups))))
    return [[batch[i] for group in hand for i in group] for hand in hands]


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Start processes that ignore Ctrl-C, at which they would print a traceback."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(
                signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN)
            )
        yield


def _end_with(tether: Path) -> None:
    from filelock import FileLock

    with FileLock(tether):
        os._exit(1)


def _work(
    batches: list[list[Trial]],
    keep: Keep,
    folder: Path,
    limits: dict[str, str],
    tether: Path | None,
) -> None:
    if tether:
        threading.Thread(target=_end_with, args=(tether,), daemon=True).start()
    os.environ.update(limits)  # torch has not been imported yet
    os.chdir(folder)
    for batch in batches:
        for _ in run_batch(batch, keep):
            pass
