"""Passes whose pieces are read by the workers of a Dask cluster. Only tallies travel."""

import logging
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from multiprocessing import resource_tracker
from typing import Any

from distributed import Client, KilledWorker, LocalCluster, as_completed

from leastwise.errors import InputError, quoted
from leastwise.fitting.tables.passes import Passes, Progress
from leastwise.fitting.tables.scan import Piece, Plan, Tally, scan_piece
from leastwise.kernels.threads import thread_count
from leastwise.sources.files.formats import is_parquet
from leastwise.sources.files.paths import File

CONNECT_SECONDS = 5
WORKER_SECONDS = 60
_PIECE_ROWS = 1_000_000
_FAN_IN = 8


def split_into_pieces(source: File, rows: int) -> list[Piece]:
    """Runs of row groups for Parquet. Other files can only be read from their start."""
    if not is_parquet(source):
        return [Piece(source)]
    from leastwise.sources.files.parquet import ParquetTable

    pieces, start, size = [], 0, 0
    sizes = ParquetTable(source).group_rows
    for group, group_rows in enumerate(sizes, 1):
        size += group_rows
        if size >= rows or group == len(sizes):
            pieces.append(Piece(source, range(start, group)))
            start, size = group, 0
    return pieces or [Piece(source)]


class ClusterPasses(Passes):
    """A task for each piece, and a tree of sums that keeps the pieces' order."""

    def __init__(self, sources: Sequence[File], progress: Progress | None, client: Client) -> None:
        super().__init__(sources, progress)
        self._client = client

    def pieces(self) -> list[Piece]:
        return [
            piece for source in self.sources for piece in split_into_pieces(source, _PIECE_ROWS)
        ]

    def run(self, label: str, plan: Plan) -> Tally:
        client, pieces, watch = self._client, self.pieces(), self.watch(label)
        # Dask already runs a task on each of a worker's threads.
        sent = client.submit(_identity, _Sealed(replace(plan, threads=1)), pure=False)
        level = [client.submit(_scan, _Sealed(piece), sent, pure=False) for piece in pieces]
        reports = {client.submit(_extent, s): p for s, p in zip(level, pieces, strict=True)}
        while len(level) > 1:
            runs = (level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN))
            level = [client.submit(_add, *run) for run in runs]
        try:
            # Finished reports are let go, so that workers can free what has been added up.
            for report in as_completed(list(reports), client.loop):
                source = reports.pop(report).source
                with _blaming(source):
                    watch(source)(*report.result())
            total: Tally = level[0].result()[0]
        except CancelledError:
            raise InputError("The connection to the cluster was lost. Try again.") from None
        finally:
            client.cancel([*reports, *level])
        return total


class _Sealed:
    """Dask would look inside a dataclass for tasks, and build it anew."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _identity(plan: _Sealed) -> _Sealed:
    return plan


def _scan(piece: _Sealed, plan: _Sealed) -> tuple[Tally, float]:
    """The tally, and the share of its file that it covers."""
    shares: list[float] = []
    tally = scan_piece(piece.value, plan.value, lambda _, share: shares.append(share))
    return tally.compact(), sum(shares)


def _extent(result: tuple[Tally, float]) -> tuple[int, float]:
    return result[0].counts.read, result[1]


def _add(*results: tuple[Tally, float]) -> tuple[Tally, float]:
    return sum((tally for tally, _ in results), Tally()).compact(), 0.0


@contextmanager
def _blaming(source: File) -> Iterator[None]:
    try:
        yield
    except KilledWorker:
        raise InputError(
            f"Every worker that read {source.name} died. They may need more memory."
        ) from None
    except OSError as error:
        raise InputError(
            f"A worker cannot read {source.name} ({error.strerror or error}). Every worker must "
            f"see it as {source.path}."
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
                    "--cluster takes local, or an address such as tcp://HOST:8786."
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
