"""Between features and Arrow fields."""

import pyarrow as pa

from ingest.errors import SchemaError
from ingest.schema.decoded import Tensor
from ingest.schema.features import Feature, Fixed, Ragged, Steps
from ingest.schema.nested import Nested, description, is_list, is_nested
from ingest.schema.variable import is_variable_tensor, values_and_rank

# A list of numbers may be a feature or a feature list. This metadata on its field says which.
STEPS_METADATA = {b"ingest.steps": b"1"}


def arrow_field(name: str, feature: Feature) -> pa.Field:
    return pa.field(name, feature.arrow_type, metadata=STEPS_METADATA if isinstance(feature, Steps) else None)


def is_steps(field: pa.Field) -> bool:
    return STEPS_METADATA.items() <= (field.metadata or {}).items()


def feature_of(field: pa.Field | pa.DataType) -> Feature:
    """The feature whose column can be cast to `field`."""
    if isinstance(field, pa.DataType):
        field = pa.field("", field, nullable=pa.types.is_null(field))
    try:
        return _simplest_feature(field)
    except SchemaError:
        description(field.type)  # It raises for a type that no file can hold.
        return Nested(field.type)


def _simplest_feature(field: pa.Field) -> Feature:
    kind, shape = field.type, list[int]()
    if is_nested(kind):
        return Nested(kind)
    if is_variable_tensor(kind):
        values, rank = values_and_rank(kind)
        return Tensor(values, (None,) * rank, nullable=field.nullable)
    if is_list(kind):
        item = feature_of(kind.value_field)
        if isinstance(item, Fixed) and not item.shape and not is_steps(field):
            return Ragged(item.dtype)
        return Steps(item)
    if isinstance(kind, pa.FixedShapeTensorType):
        kind, shape = kind.value_type, kind.shape
    elif isinstance(kind, pa.BaseExtensionType):
        return feature_of(field.with_type(kind.storage_type))
    while pa.types.is_fixed_size_list(kind):
        kind, shape = kind.value_type, [*shape, kind.list_size]
    return Fixed(kind.value_type if pa.types.is_dictionary(kind) else kind, tuple(shape), nullable=field.nullable)
