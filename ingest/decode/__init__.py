"""Turns the columns that a parser reads into the ones that the schema's features describe."""
