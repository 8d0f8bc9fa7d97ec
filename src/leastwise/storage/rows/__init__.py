"""Tables that commands write: their input with new columns, and the table of groups."""
