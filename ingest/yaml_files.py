"""Reading YAML that people wrote: schema files and job files."""

import os
import re
from typing import Any

import yaml
from yaml.composer import Composer

from ingest import storage
from ingest.errors import UsageError, printable

_LARGEST = 64 << 20
_PASTED = {
    "\t": "a tab: use spaces",
    "\xa0": "a no-break space: use plain spaces",
    "```": "a Markdown fence: remove it",
}

# libyaml is several times faster. Its own composer is left out, since deep nesting overflows its stack.
_LOADER_BASES = (Composer, yaml.CSafeLoader) if yaml.__with_libyaml__ else (yaml.SafeLoader,)
_DUMPER_BASE = yaml.CSafeDumper if yaml.__with_libyaml__ else yaml.SafeDumper


class _Loader(*_LOADER_BASES):  # type: ignore[misc]
    """Keeps keys as written (`no`, `007`), and refuses a repeated key rather than dropping the first."""

    def __init__(self, text: str | bytes) -> None:
        _LOADER_BASES[-1].__init__(self, text)
        Composer.__init__(self)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != "tag:yaml.org,2002:merge":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"
                if key.value == "vocabulary" and isinstance(value, yaml.SequenceNode):
                    _keep_as_written(value.value)
        return super().construct_mapping(node, deep)


def _keep_as_written(words: list[yaml.Node]) -> None:
    """YAML would make a bool of the country `NO`, and an octal number of the postcode `01234`."""
    for word in words:
        is_plain = isinstance(word, yaml.ScalarNode) and not word.style and not word.tag.endswith(":binary")
        if is_plain and not re.fullmatch(r"0|-?[1-9][0-9]*", word.value):
            word.tag = "tag:yaml.org,2002:str"


class _Dumper(_DUMPER_BASE):  # type: ignore[misc, valid-type]
    """Text with unprintable characters goes in double quotes, the only style in which YAML has escapes."""


_Dumper.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, None if text.isprintable() else '"'),
)


# YAML 1.1 reads `1e-3` as text, but people mean a number.
for _side in (_Loader, _Dumper):
    _side.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789")


def parse_yaml(text: str | bytes, name: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = printable(str(error.problem)) + _hint(text, error.problem_mark)
        raise UsageError(f"{printable(name)}{line}: not valid YAML: {problem}") from None
    except yaml.YAMLError:
        raise UsageError(f"{printable(name)}: not YAML text; save it as UTF-8") from None
    except (RecursionError, ValueError) as error:
        raise UsageError(f"{printable(name)}: not valid YAML: {error}") from None


def _hint(text: str | bytes, mark: yaml.Mark | None) -> str:
    """Name a cause that an editor does not show. The line itself is never quoted, since it may hold a secret."""
    text = text if isinstance(text, str) else text.decode(errors="replace")
    lines = text.split("\n")[: mark.line + 1] if mark else []
    for number, line in reversed(list(enumerate(lines, 1))[-3:]):
        for character, name in _PASTED.items():
            if character in line:
                return f"; line {number} holds {name}"
    return ""


def read_yaml(uri: str | os.PathLike[str], options: storage.Options | None = None) -> Any:
    file, *others = storage.list_files(uri, options)
    if others or file.size > _LARGEST:
        raise UsageError(f"{printable(file.url)}: expected one YAML file of 64 MiB at most")
    return parse_yaml(storage.read(file, 0, file.size), file.url)


def format_yaml(document: Any) -> str:
    """YAML that is safe to print. Letters of any script stay as they are, and unprintable characters are escaped."""
    text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)
    # The dumper leaves some that a terminal obeys, such as a right-to-left override. YAML reads Python's escapes.
    return "\n".join(map(printable, text.split("\n")))
