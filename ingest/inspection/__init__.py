"""Finding out what files hold, with no schema given. It serves `ingest inspect`, `head`, `show` and `verify`."""
