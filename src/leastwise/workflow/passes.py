"""Passes over all the files of one command."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..tables.formats import is_parquet
from ..tables.sources import Source
from .fingerprint import Learned
from .scan import Advance, Piece, Plan, Tally, scan_piece

PIECE_ROWS = 4_000_000

Progress = Callable[[str, int, float], None]
"""Told what is being done, how many rows it has read, and which share of the work that is."""


def split_into_pieces(source: Source, rows: int = PIECE_ROWS) -> list[Piece]:
    """Runs of row groups for Parquet. Other files can only be read from their start."""
    if not is_parquet(source):
        return [Piece(source)]
    from ..tables.parquet import ParquetTable

    pieces, start, size = [], 0, 0
    sizes = ParquetTable(source).group_rows
    for group, group_rows in enumerate(sizes, 1):
        size += group_rows
        if size >= rows or group == len(sizes):
            pieces.append(Piece(source, range(start, group)))
            start, size = group, 0
    return pieces or [Piece(source)]


class Passes:
    """Runs plans over the files in this process, reporting progress."""

    def __init__(self, sources: Sequence[Source], progress: Progress | None = None) -> None:
        self.sources = sources
        self.pieces = [piece for source in sources for piece in split_into_pieces(source)]
        self.progress = progress

    def run(self, label: str, plan: Plan) -> Tally:
        """The sum of the pieces' tallies."""
        watch = self.watch(label)
        return sum((scan_piece(piece, plan, watch(piece.source)) for piece in self.pieces), Tally())

    def learned(self, tally: Tally) -> tuple[Learned, ...]:
        """A record of each file that had rows. It keeps the file's name and not its folder."""
        return tuple(
            Learned.of(Path(self.sources[position].name).name, fingerprint)
            for position, fingerprint in sorted(tally.fingerprints.items())
        )

    def watch(self, label: str) -> Callable[[Source], Advance]:
        """Start counting a pass. Each file weighs as much as its size."""
        sizes = [source.path.stat().st_size for source in self.sources]
        rows_read, done = 0, 0.0

        def for_file(source: Source) -> Advance:
            def advance(rows: int, share: float) -> None:
                nonlocal rows_read, done
                rows_read += rows
                done += share * sizes[source.position] / max(sum(sizes), 1)
                if self.progress:
                    self.progress(label, rows_read, done)

            return advance

        return for_file
