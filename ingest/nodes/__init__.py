"""The steps of a chain, one file for each. A node says which positions it wants; the runtime says when and where."""
