"""Many small summaries side by side, for groups and windows."""
