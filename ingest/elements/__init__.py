"""Converting between record batches and *elements*: the NumPy values, in dicts and tuples, that users' code sees."""
