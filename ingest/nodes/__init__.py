"""The steps of a stream, which the consumer runs, and the `Stream` that users hold."""
