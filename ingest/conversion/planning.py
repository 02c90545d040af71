"""Cutting the input into groups, each of which becomes one part unless it inflates to more."""

from collections.abc import Sequence

from ingest import storage
from ingest.conversion.manifest import Group
from ingest.engine.pipeline import Submitted, in_order
from ingest.engine.protocol import Engine
from ingest.sources.reader import Reader, read_head

BLOCKS_PER_PART = 256
_GROUPS_PER_WORKER = 2
_MOST_FILES_IN_GROUP = 4096


def plan_groups(engine: Engine, reader: Reader, files: Sequence[storage.File]) -> list[Group]:
    block = reader.block_bytes
    share = -(-sum(file.size for file in files) // (_GROUPS_PER_WORKER * engine.slots * block))
    target = min(max(share, 1), BLOCKS_PER_PART) * block
    heads = (
        Submitted(engine.submit(read_head, reader, file, about=file.url, waits=not file.store.is_local), 0, number)
        for number, file in enumerate(files)
        if file.size > target
    )
    to_cut = {each.note for each in in_order(engine, heads) if not reader.is_sequential(each.job.result())}

    groups: list[Group] = []
    room = -1
    for number, file in enumerate(files):
        if number in to_cut:
            blocks, count = -(-file.size // block), -(-file.size // target)
            groups += [
                Group(number, 1, n * blocks // count * block, (n + 1) * blocks // count * block) for n in range(count)
            ]
            room = -1
        elif file.size <= room and groups[-1].files < _MOST_FILES_IN_GROUP:
            groups[-1] = groups[-1]._replace(files=groups[-1].files + 1)
            room -= file.size
        else:
            groups.append(Group(number, 1))
            room = target - file.size
    return groups
