"""Tables that a query or a stream yields in chunks: lazy frames, Arrow readers, cursors."""
