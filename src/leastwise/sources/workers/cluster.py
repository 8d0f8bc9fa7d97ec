"""Files whose pieces are read by the workers of a Dask cluster. Only accumulators travel."""

import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from multiprocessing import resource_tracker
from typing import Any

from distributed import Client, KilledWorker, LocalCluster, as_completed

from leastwise.errors import InputError, quoted
from leastwise.kernels.threads import thread_count
from leastwise.sources.files.formats import format_of
from leastwise.sources.files.paths import File
from leastwise.sources.files.unpacking import is_packed
from leastwise.sources.source import A, Together, merge_in_tree
from leastwise.sources.tables.tables import Advance, Piece, Tables
from leastwise.sources.workers.tasks import add_parts, run_job
from leastwise.wording import option

CONNECT_SECONDS = 5
WORKER_SECONDS = 60
_PIECE_ROWS = 1_000_000


def split_into_pieces(whole: Piece, file: File, rows: int) -> list[Piece]:
    """Runs of row groups for Parquet. Other files can only be read from their start."""
    if is_packed(file) or format_of(file) != "Parquet":
        return [whole]
    from leastwise.sources.files.readers.parquet import ParquetTable

    pieces, start, size = [], 0, 0
    sizes = ParquetTable(file).group_rows
    for group, group_rows in enumerate(sizes, 1):
        size += group_rows
        if size >= rows or group == len(sizes):
            pieces.append(replace(whole, groups=range(start, group)))
            start, size = group, 0
    return pieces or [whole]


@dataclass(frozen=True)
class OnCluster(Tables):
    """A task for each piece, and a tree of sums that keeps the pieces' order."""

    files: Sequence[File] = field(kw_only=True)
    client: Client = field(kw_only=True)

    is_distributed = True

    def add_up(self, label: str, job: Callable[[Piece, Advance], A]) -> A:
        submit, watch = partial(self.client.submit, pure=False), self.watch(label)
        pieces = [
            piece
            for pair in zip(self.pieces, self.files, strict=True)
            for piece in (
                pair[:1] if self.options.transpose else split_into_pieces(*pair, _PIECE_ROWS)
            )
        ]
        # Dask would look for tasks inside a dataclass, but leaves a partial as it is.
        parts = [submit(run_job, partial(job, piece)) for piece in pieces]
        reports = {submit(_extent, part): piece for part, piece in zip(parts, pieces, strict=True)}
        # Parts and finished reports are let go, so that workers can free what has been added up.
        parts = [merge_in_tree(parts, partial(submit, add_parts))]
        try:
            for report in as_completed(list(reports), self.client.loop):
                piece = reports.pop(report)
                with _blaming(self.files[piece.position]):
                    watch(piece)(*report.result())
            total: A = parts[0].result()[0]
        except CancelledError:
            raise InputError("The connection to the cluster was lost. Try again.") from None
        finally:
            self.client.cancel([*reports, *parts])
        return total


def _extent(result: Together) -> tuple[Any, ...]:
    return result[1:]


@contextmanager
def _blaming(file: File) -> Iterator[None]:
    try:
        yield
    except KilledWorker:
        raise InputError(
            f"Every worker that read {file.name} died. They may need more memory."
        ) from None
    except OSError as error:
        raise InputError(
            f"A worker cannot read {file.name} ({error.strerror or error}). Every worker must "
            f"see it as {file.path}."
        ) from None


@contextmanager
def connect(cluster: str | Client) -> Iterator[Client]:
    """A client for ``local``, for a scheduler's address, or the caller's own."""
    with ExitStack() as cleanup:
        if cluster == "local":
            with _interrupts_put_off():
                workers = cleanup.enter_context(local_cluster(thread_count()))
                client = cleanup.enter_context(Client(workers, set_as_default=False))
                client.run(_ignore_interrupts)
        elif isinstance(cluster, str):
            try:
                client = Client(cluster, timeout=CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                raise InputError(
                    f"Cannot reach a Dask scheduler at {quoted(cluster)} ({error}). "
                    f"{option('cluster')} takes local, or an address such as tcp://HOST:8786."
                ) from None
            cleanup.enter_context(client)
        else:
            client = cluster
        try:
            client.wait_for_workers(1, WORKER_SECONDS)
        except TimeoutError:
            raise InputError(f"The cluster had no worker for {WORKER_SECONDS} seconds.") from None
        yield client


@contextmanager
def _interrupts_put_off() -> Iterator[None]:
    """Dask cannot stop a cluster that is half started. Its processes inherit the blocked signal."""
    if threading.current_thread() is not threading.main_thread() or sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # which would unblock the signal as it starts
    caught: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGINT, handler)
    if caught:
        signal.raise_signal(signal.SIGINT)


def _ignore_interrupts() -> None:
    """Ctrl-C reaches every process of the terminal. This one's parent will stop it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def local_cluster(workers: int) -> Iterator[LocalCluster]:
    """Processes of one thread each, which listen on loopback alone."""
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            env={"POLARS_MAX_THREADS": "1"},  # Dask sets the limits of BLAS and Arrow
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster
