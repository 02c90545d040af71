"""From files to windows of encoded rows: loading, the survey and its index, and schema inference."""
