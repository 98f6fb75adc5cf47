"""A context whose tasks run in the test's own process. Plans, tasks, files and commits are the real ones."""

from dataclasses import dataclass
from functools import cached_property

import cloudpickle

from radlake.lake.reader import Lake
from radlake.lake.tasks import VECTOR_KEYS
from radlake.stages.context import Context


@dataclass
class Here:
    lake: Lake
    cores = 1

    def run(self, batch, work, progress):
        work, vectors = cloudpickle.loads(cloudpickle.dumps(work)), None
        if VECTOR_KEYS in batch.column_names:
            keys = batch[VECTOR_KEYS].combine_chunks().flatten()
            vectors = self.lake.select("vectors", keys, self.lake.dataset("vectors").schema.names).to_pandas()
        return work.store(work.outputs(batch.to_pylist(maps_as_pydicts="strict"), vectors))


class InProcess(Context):
    @cached_property
    def workers(self):
        return Here(self.lake)
