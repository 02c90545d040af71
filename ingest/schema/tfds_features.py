"""The `features.json` of TensorFlow Datasets as a schema. Nested names are joined by slashes, as in the records."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from ingest.errors import SchemaError
from ingest.schema.decoded import Image, Raw
from ingest.schema.features import Feature, Fixed, Ragged

_MODES: dict[int | None, Literal["L", "RGB", "RGBA"]] = {1: "L", 3: "RGB", 4: "RGBA", None: "RGB"}
# Classes by the last part of their names, as files from before TFDS 4.5 give them, and the newer form's keys.
_KINDS = {
    "FeaturesDict": "features_dict",
    "Sequence": "sequence",
    "Dataset": "sequence",
    "Tensor": "tensor",
    "Scalar": "tensor",
    "ClassLabel": "class_label",
    "Image": "image",
    "LabeledImage": "image",
    "Video": "video",
    "Audio": "audio",
    "BBoxFeature": "bounding_box",
    "Text": "text",
    "Translation": "translation",
    "TranslationVariableLanguages": "translation",
}

_Shape = tuple[int | None, ...]


@dataclass(frozen=True)
class _Leaf:
    """One key of the records."""

    key: str
    item: str | Feature
    """A value type, or what decodes each value."""
    shape: _Shape = ()
    sequences: int = 0
    optional: bool = False


def is_tfds(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    name = document.get("pythonClassName", document.get("type") if "content" in document else None)
    return isinstance(name, str) and "." in name


def from_document(document: Any, file: str) -> dict[str, Feature]:
    try:
        leaves = sorted(_leaves(document, ""), key=lambda leaf: leaf.key)
        return {name: feature for leaf in leaves for name, feature in _features(leaf)}
    except (SchemaError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        reason = error.reason if isinstance(error, SchemaError) else f"{type(error).__name__}: {str(error)!r:.200}"
        raise SchemaError(f"cannot be read as TensorFlow Datasets features ({reason})", file=file) from None


def _features(leaf: _Leaf) -> Iterator[tuple[str, Feature]]:
    if leaf.sequences > 1:
        yield from _features(_Leaf(f"{leaf.key}/ragged_flat_values", leaf.item, (None, *leaf.shape[leaf.sequences :])))
        for level in range(leaf.sequences - 1):
            yield f"{leaf.key}/ragged_row_lengths_{level}", Ragged("int64")
    elif isinstance(leaf.item, Feature):
        yield leaf.key, Ragged(leaf.item) if leaf.shape else replace(leaf.item, nullable=leaf.optional)  # type: ignore[type-var]
    elif None not in leaf.shape:
        yield leaf.key, Fixed(leaf.item, leaf.shape, nullable=leaf.optional)  # type: ignore[arg-type]
    else:
        yield leaf.key, Ragged(leaf.item, () if None in leaf.shape[1:] else leaf.shape[1:])  # type: ignore[arg-type]


def _leaves(node: Any, key: str) -> Iterator[_Leaf]:
    name, kind, content = _read_node(node)
    match kind:
        case "features_dict":
            for child, each in content.items():
                yield from _leaves(each, _joined(key, child))
        case "sequence":
            length = _size(content.get("length", 0))
            for leaf in _leaves(content["feature"], key):
                yield replace(leaf, shape=(length, *leaf.shape), sequences=leaf.sequences + 1)
        case "class_label":
            yield _Leaf(key, "int64")
        case "text":
            yield _Leaf(key, "int64", (None,)) if content.get("use_encoder") else _Leaf(key, "string")
        case "translation" if content.get("variable_languages_per_example") or name.endswith("Languages"):
            yield from (_Leaf(_joined(key, part), "string", (None,), 1) for part in ("language", "translation"))
        case "translation":
            yield from (_Leaf(_joined(key, language), "string") for language in content["languages"])
        case "image":
            yield _Leaf(key, _image(_shape(content), content))
        case "video":
            shape = _shape(content)
            yield _Leaf(key, _image(shape[1:], content), shape[:1], 1)
        case "bounding_box":
            yield _Leaf(key, "float32", (4,))
        case "audio" if content.get("lazy_decode"):
            yield _Leaf(key, "binary")
        case "tensor" | "audio":
            yield from _tensor(key, content)
        case _:
            raise SchemaError(f"{key!r} is of the class {name!r}")


def _read_node(node: Any) -> tuple[str, str | None, dict[str, Any]]:
    """A feature's class, its kind, and its settings. A dict's settings are its features."""
    if "type" in node:
        name, content, is_proto = node["type"], node["content"], "proto_cls" in node
        kind = _KINDS.get(name.rpartition(".")[2])
        content = json.loads(content) if isinstance(content, str) else content
    else:
        node = _snake_case(node)
        name, is_proto = node.get("python_class_name", ""), True
        if "json_feature" in node:
            return _read_node({"type": name, "content": node["json_feature"]["json"]})
        kind = next((each for each in _KINDS.values() if each in node), None)
        content = node.get(kind, {})
    if kind == "features_dict":
        return name, kind, content.get("features", {}) if is_proto else content
    return name, kind, _snake_case(content)


def _tensor(key: str, content: dict[str, Any]) -> Iterator[_Leaf]:
    dtype, shape = content.get("dtype", "int64"), _shape(content)
    dtype = "binary" if dtype in ("string", "object", "str") else dtype
    encoding, optional = (content.get("encoding") or "none").lower(), bool(content.get("optional"))
    if encoding == "none":
        yield _Leaf(key, "float32" if dtype == "bfloat16" else dtype, shape, optional=optional)
        return
    if shape.count(None) > 1:
        yield _Leaf(f"{key}/shape", "int32", (len(shape),), optional=optional)
        key, shape = f"{key}/value", (None,)
    compression: Any = None if encoding == "bytes" else encoding
    item = "binary" if dtype == "bfloat16" else Raw(dtype, shape, compression=compression)
    yield _Leaf(key, item, optional=optional)


def _image(shape: _Shape, content: dict[str, Any]) -> str | Feature:
    # Depth maps and the like would lose their low bits as uint8.
    if content.get("dtype", "uint8") != "uint8" or len(shape) != 3 or shape[2] not in _MODES:
        return "binary"
    height, width, channels = shape
    return Image(None if height is None or width is None else (height, width), _MODES[channels])


def _shape(content: dict[str, Any]) -> _Shape:
    shape = content.get("shape", ())
    return tuple(map(_size, shape.get("dimensions", ()) if isinstance(shape, dict) else shape))


def _size(size: Any) -> int | None:
    return None if size is None or int(size) < 0 else int(size)


def _joined(key: str, name: str) -> str:
    return f"{key}/{name}" if key else name


def _snake_case(settings: dict[str, Any]) -> dict[str, Any]:
    return {re.sub("[A-Z]", lambda upper: f"_{upper[0].lower()}", name): value for name, value in settings.items()}
