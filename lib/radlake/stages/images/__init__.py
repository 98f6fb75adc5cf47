"""Image ingestion: from the sources' files to `scans`, `regions`, `companions` and `volumes`.

A run lists the sources (`listing`, `claims`, `manifests`), has Spark describe the files that are new
(`index`), and joins them with what was accepted before (`inventory`). `person` then decides, from that
metadata alone, what each person's scans and regions are; the voxels that it needs are `jobs` for Spark.
"""

from radlake.stages.images.stage import preview, run

__all__ = ["preview", "run"]
