"""Running tasks in parallel: the protocol that threads and Ray actors both follow, and the engine of threads."""
