"""Passes over all the files of one command."""

from collections.abc import Callable, Sequence
from pathlib import Path

from leastwise.fitting.tables.fingerprint import Learned
from leastwise.fitting.tables.scan import Advance, Piece, Plan, Tally, scan_piece
from leastwise.sources.files.paths import File

Progress = Callable[[str, int, float], None]
"""Told what is being done, how many rows it has read, and which share of the work that is."""


class Passes:
    """Runs plans over the files in this process, reporting progress."""

    def __init__(self, sources: Sequence[File], progress: Progress | None = None) -> None:
        self.sources = sources
        self.progress = progress

    def pieces(self) -> list[Piece]:
        """The units of work, in order."""
        return [Piece(source) for source in self.sources]

    def run(self, label: str, plan: Plan) -> Tally:
        """The sum of the pieces' tallies."""
        watch = self.watch(label)
        return sum(
            (scan_piece(piece, plan, watch(piece.source)) for piece in self.pieces()), Tally()
        )

    def learned(self, tally: Tally) -> tuple[Learned, ...]:
        """A record of each file that had rows. It keeps the file's name and not its folder."""
        return tuple(
            Learned.of(Path(self.sources[position].name).name, fingerprint)
            for position, fingerprint in sorted(tally.fingerprints.items())
        )

    def watch(self, label: str) -> Callable[[File], Advance]:
        """Start counting a pass. Each file weighs as much as its size."""
        sizes = [source.path.stat().st_size for source in self.sources]
        rows_read, done = 0, 0.0

        def for_file(source: File) -> Advance:
            def advance(rows: int, share: float) -> None:
                nonlocal rows_read, done
                rows_read += rows
                done += share * sizes[source.position] / max(sum(sizes), 1)
                if self.progress:
                    self.progress(label, rows_read, done)

            return advance

        return for_file
