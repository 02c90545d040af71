"""The launcher's one setting. Users have copies of `ingest.py` that set it here, so it cannot move."""

looks_on_this_machine = False
"""Whether `engine="ray"` joins a cluster that runs on this machine even though no address names it."""
