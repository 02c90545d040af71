"""The columns that a parser must read so that a schema's features can be decoded from them."""

from ingest.schema.features import Feature
from ingest.schema.schema import Schema
from ingest.schema.stack import Stack


def stored_columns(schema: Schema, reads_stacks: bool = False) -> dict[str, dict[str, Feature]]:
    """For each of the schema's columns, the stored ones that it is made from, under names that are all distinct.

    That is one column of the same name, except for a `Stack` when the parser does not read stacks.
    """
    columns: dict[str, dict[str, Feature]] = {}
    taken = set(schema)
    for name, feature in schema.items():
        if reads_stacks or not isinstance(feature, Stack):
            columns[name] = {name: feature.stored()}
            continue
        columns[name] = {}
        for member_name, member in zip(feature.names, feature.members(), strict=True):
            while member_name in taken:
                member_name += f" in {name}"
            taken.add(member_name)
            columns[name][member_name] = member
    return columns


def stored_schema(schema: Schema, reads_stacks: bool = False) -> Schema:
    """The schema that the parser is given."""
    columns = stored_columns(schema, reads_stacks)
    return Schema({name: feature for each in columns.values() for name, feature in each.items()})
