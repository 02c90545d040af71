"""`Stream`, the functions that start one, and the position that it keeps between passes."""
