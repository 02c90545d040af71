"""When and where the work of a pass runs: the scheduler, its memory budget, and the queue of finished batches."""
