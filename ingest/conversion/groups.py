"""Cutting the input into groups, which are converted side by side."""

from collections.abc import Sequence

from ingest import storage
from ingest.conversion.manifest import BLOCKS_PER_STEP, Group
from ingest.engine.pipeline import Submitted, in_order
from ingest.engine.protocol import Engine
from ingest.sources.extents import ExtentReader, read_head

_GROUPS_PER_WORKER = 2
_MAX_FILES_IN_GROUP = 4096


def plan_groups(
    engine: Engine, reader: ExtentReader, files: Sequence[storage.File], bytes_per_part: int = 0
) -> list[Group]:
    """Small files are gathered and large plain ones are cut, so that each worker gets a few groups of like size.

    If the user chose a part size, `bytes_per_part` is the input that fills one part, and a group fills whole parts.
    """
    block = reader.block_bytes
    blocks_for_each_group = -(-sum(file.size for file in files) // (_GROUPS_PER_WORKER * engine.slots * block))
    group_bytes = min(max(blocks_for_each_group, 1), BLOCKS_PER_STEP) * block
    if bytes_per_part:
        group_bytes = -(-max(group_bytes // bytes_per_part, 1) * bytes_per_part // block) * block
    heads = (
        Submitted(engine.submit(read_head, reader, file, about=file.url, waits=not file.store.is_local), 0, number)
        for number, file in enumerate(files)
        if file.size > group_bytes
    )
    to_cut = {each.note for each in in_order(engine, heads) if not reader.is_sequential(each.job.result())}

    groups: list[Group] = []
    room = -1  # The bytes that the last group can still take, or -1 if no file may join it.
    for number, file in enumerate(files):
        if number in to_cut:
            blocks, count = -(-file.size // block), -(-file.size // group_bytes)
            groups += [
                Group(number, 1, n * blocks // count * block, (n + 1) * blocks // count * block) for n in range(count)
            ]
            room = -1
        elif file.size <= room and groups[-1].files < _MAX_FILES_IN_GROUP:
            groups[-1] = groups[-1]._replace(files=groups[-1].files + 1)
            room -= file.size
        else:
            groups.append(Group(number, 1))
            room = group_bytes - file.size
    return groups
