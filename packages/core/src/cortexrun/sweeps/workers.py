"""Spreading a sweep over a machine's GPUs or cores, or over a Slurm cluster, through submitit."""

from __future__ import annotations

import os
import shutil
import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from cortexrun import hardware
from cortexrun.errors import InputError
from cortexrun.interfaces.records import grouped
from cortexrun.support.interrupts import on_interrupt
from cortexrun.support.progress import track
from cortexrun.sweeps.trials import Keep, Trial, run_batch

_LOCAL_MINUTES = 14 * 24 * 60
_SLURM_WORKERS = 16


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
        local = self.where == "local"
        gpus, cores = _visible_gpus() if local else [], os.cpu_count() or 1
        count = self.count or ((len(gpus) or cores) if local else _SLURM_WORKERS)
        shares = _shares(batches, count)
        jobs: list[Any] = []
        try:
            executor = self._executor()
            with ExitStack() as stack:
                tether = stack.enter_context(_tether(self.logs)) if local else None
                stack.enter_context(on_interrupt(lambda: [x.cancel(check=False) for x in jobs]))
                with _deaf_to_ctrl_c(), executor.batch():
                    for i, share in enumerate(shares):
                        threads = str(max(1, cores // len(shares)))
                        limits = {"OMP_NUM_THREADS": threads} if local else {}
                        limits |= {"CUDA_VISIBLE_DEVICES": gpus[i % len(gpus)]} if gpus else {}
                        jobs.append(executor.submit(_work, share, keep, Path.cwd(), limits, tether))
                failures = [job.exception() for job in track(jobs, "Waiting for workers")]
        except (RuntimeError, OSError) as error:
            raise InputError(f"--spread {self.where}: {error}") from error
        if failed := sum(failure is not None for failure in failures):
            raise InputError(
                f"{failed} of {len(jobs)} workers stopped early; their logs are in {self.logs}. "
                "The finished models are kept: run the same command to resume."
            )

    def _executor(self) -> Any:
        import submitit

        if self.where == "local":
            local = submitit.LocalExecutor(self.logs)
            local.update_parameters(timeout_min=_LOCAL_MINUTES)
            return local
        if not shutil.which("sbatch"):
            raise InputError("--spread slurm: there is no sbatch here. Use --spread local.")
        slurm = submitit.SlurmExecutor(self.logs)
        # Later sbatch lines win, so the user's options override these.
        slurm.update_parameters(job_name="cortex-run", time=240, additional_parameters=self.slurm)
        return slurm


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
def _tether(logs: Path) -> Iterator[Path]:
    """Hold a lock whose release, however this process ends, ends the local workers."""
    from filelock import FileLock

    with FileLock(path := logs.resolve() / f".tether-{os.getpid()}"):
        yield path


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Start processes that do not hear Ctrl-C, at which submitit's would print a traceback."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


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
