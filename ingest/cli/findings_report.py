"""The report of `ingest inspect`, laid out for people."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence

import pyarrow as pa
from rich.cells import cell_len
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from ingest.cli.tables import GAP, make_table, truncated
from ingest.cli.wording import for_the_command_line
from ingest.errors import printable
from ingest.formats.base import Format
from ingest.inspection.findings import Findings
from ingest.inspection.json_reports import csv_options, type_and_shape
from ingest.inspection.profiles import MinMax, Profile
from ingest.inspection.suggested_schema import as_python, contents, suggest_schema
from ingest.inspection.values import brief
from ingest.progress import counted, readable_size

_NARROWEST_EXAMPLE = 11
_FAULTS_SHOWN = 10


def findings_report(findings: Findings, width: int, max_features: int | None) -> Iterator[RenderableType]:
    """`max_features` is how many features to list, or None for all."""
    yield from _overview(findings)
    stored = findings.columns.decoder(stored=True).schema.to_arrow()
    fields, hidden = list(stored)[:max_features], list(stored)[len(stored) if max_features is None else max_features :]
    profiles = findings.summary.profiles
    if fields and findings.summary.rows:
        yield ""
        yield _features([(field.name, field.type, profiles[field.name]) for field in fields], width)
    if hidden:
        types = Counter(type_and_shape(field.type, profiles[field.name])[0] for field in hidden)
        kinds = ", ".join(f"{count:,} {name}" for name, count in types.most_common())
        yield f"… and {len(hidden):,} more ({kinds}), up to {printable(hidden[-1].name)}."
        yield "Choose some with --columns 'NAME*', or list all with --columns '*'."
    if findings.summary.fault_count:
        yield ""
        yield from _faults(findings)
    if hidden:
        yield ""
        yield "`ingest schema` writes the schema of all features to a file."
    elif fields and findings.summary.rows and not findings.columns.unparsed_file:
        yield ""
        yield as_python(suggest_schema(findings))


def _overview(findings: Findings) -> Iterator[RenderableType]:
    source, summary, files = findings.source, findings.summary, findings.source.files
    compressions = " and ".join("not compressed" if each == "none" else each for each in findings.compressions)
    stem = os.path.commonprefix([os.path.basename(file.url) for file in files])  # noqa: RUF071
    names = f" ({printable(stem)}{'*' * (len(files) > 1)})" if stem else ""
    rows = f"about {findings.rows:,} (an estimate)" if findings.is_estimate else f"{findings.rows:,}"
    if findings.sample_bytes is not None and not findings.is_estimate:
        rows += " (counted in the index)"
    lines = {
        "Format": ", ".join(filter(None, (_format(findings.columns.format), compressions))),
        "Files": f"{len(files):,}{names}, {readable_size(source.stored_bytes)}",
        "Rows": f"{rows} that can be read" if summary.fault_count and not findings.is_estimate else rows,
        "Features": f"{len(summary.profiles):,}",
    }
    if findings.sample_bytes is not None:
        lines["Sampled"] = (
            f"{counted(summary.rows, 'row')} ({readable_size(findings.sample_bytes)}); --all reads them all"
        )
    grid = Table.grid(padding=(0, GAP))
    grid.add_column(style="bold")
    grid.add_column(overflow="fold")
    for line in lines.items():
        grid.add_row(*line)
    yield grid


def _format(format: Format) -> str:
    if (csv := csv_options(format)) is None:
        return format.name
    details = [f"delimiter {csv['delimiter']!r}", "header" if csv["header"] else "no header", csv["encoding"]]
    return f"csv ({', '.join(details + ['decimal commas'] * (csv['decimal'] == ','))})"


def _faults(findings: Findings) -> Iterator[RenderableType]:
    summary = findings.summary
    where = "" if findings.sample_bytes is None else " in the sample"
    yield Text(f"{counted(summary.fault_count, 'bad record')}{where}; `ingest verify` lists all.", "bold red")
    for fault in summary.faults[:_FAULTS_SHOWN]:
        yield f"  {printable(for_the_command_line(fault.as_error()))}"


def _features(features: Sequence[tuple[str, pa.DataType, Profile]], width: int) -> Table:
    titles = ("Feature", "Type", "Absent", "Values")
    cells = [(printable(name), _type(kind, each), _absent(each), _values(each)) for name, kind, each in features]
    examples = [_example(each) for _, _, each in features]
    widths = [max(map(cell_len, column)) for column in zip(titles, *cells, strict=True)]
    widths[0] = min(widths[0], max(width // 2 - 8, 8))
    room = max(width - sum(widths[:3]) - 3 * GAP, 8)
    # Values and example share a column, so that a long description may run on, and push its example down a line.
    beside = [len(row[3]) + GAP for row, example in zip(cells, examples, strict=True) if example]
    indent = max([len(titles[3]) + GAP, *(each for each in beside if each + _NARROWEST_EXAMPLE <= room)])
    table = make_table([*titles[:3], f"{titles[3]:{indent}}{'Example' * bool(beside)}"], [*widths[:3], room], right={2})
    for (*first, values), example in zip(cells, examples, strict=True):
        if example and len(values) + GAP <= indent < room:
            values = f"{values:{indent}}{truncated(example, room - indent)}"
        elif example:
            values = f"{values}\n{truncated(f'e.g. {example}', room)}"
        table.add_row(*first, values)
    return table


def _type(kind: pa.DataType, profile: Profile) -> str:
    name, shape = type_and_shape(kind, profile)
    sizes = ("?" if each is None else "..".join(map(str, dict.fromkeys(each))) for each in shape)
    return printable(name) + "".join(f"[{size}]" for size in sizes)


def _absent(profile: Profile) -> str:
    share = f"{profile.absent / profile.rows:.0%}"
    return {"0%": "<1%", "100%": ">99%"}.get(share, share) if 0 < profile.absent < profile.rows else share


def _example(profile: Profile) -> str:
    """An example value, or "" where the description of the values already says as much."""
    is_described = any(each.kind not in ("text", "bytes", "protobuf") for each in contents(profile))
    is_constant = profile.range is not None and profile.range[0] == profile.range[1]
    return "" if profile.example is None or is_described or is_constant else profile.example.text


def _values(profile: Profile) -> str:
    if profile.sizes is None:
        return ", ".join(filter(None, (_between(profile.range), "NaN" if profile.nans else "")))
    smallest, largest = (size.as_py() for size in profile.sizes)
    if smallest == largest or largest < 1000:
        size = f"{smallest:,} B" if smallest == largest else f"{smallest}..{largest} B"
    else:
        unit, scale = ("kB", 1e3) if largest < 1e6 else ("MB", 1e6)
        size = f"{'..'.join(dict.fromkeys(f'{each / scale:.1f}' for each in (smallest, largest)))} {unit}"
    return ", ".join([*(str(each) for each in contents(profile) if each.kind != "bytes"), size])


def _between(bounds: MinMax | None) -> str:
    if bounds is None:
        return ""
    return f"always {brief(bounds[0])}" if bounds[0] == bounds[1] else f"{brief(bounds[0])} to {brief(bounds[1])}"
