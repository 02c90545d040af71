"""Order version 1, as pure functions of arrays: no I/O, no Arrow, no Ray. docs/internals/order.md specifies it."""
