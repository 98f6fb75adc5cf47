"""A context whose tasks run in the test's own process. Plans, tasks, files and commits are the real ones."""

from functools import cached_property

import cloudpickle

from radlake.lake.jobs import Driver
from radlake.stages.context import Context


class Here(Driver):
    def run(self, batch, work, progress):
        """The work is pickled, as it would be for Spark."""
        return super().run(batch, cloudpickle.loads(cloudpickle.dumps(work)), progress)


class InProcess(Context):
    @cached_property
    def workers(self):
        return Here(self.lake)
