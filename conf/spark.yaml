# Properties of a Spark session that radlake starts. A study file's `spark:` overrides them.
everywhere:
  spark.app.name: radlake
  spark.sql.extensions: io.delta.sql.DeltaSparkSessionExtension
  spark.sql.catalog.spark_catalog: org.apache.spark.sql.delta.catalog.DeltaCatalog
  spark.ui.showConsoleProgress: "false"
  # Work is already cut into even partitions, which adaptive execution would merge by their bytes.
  spark.sql.adaptive.enabled: "false"
  spark.databricks.delta.snapshotPartitions: 1
  spark.python.sql.dataFrameDebugging.enabled: "false"
  # Spark runs one Python worker per core.
  spark.executorEnv.OMP_NUM_THREADS: 1
  spark.executorEnv.OPENBLAS_NUM_THREADS: 1
  spark.executorEnv.MKL_NUM_THREADS: 1
  spark.executorEnv.VECLIB_MAXIMUM_THREADS: 1
  spark.executorEnv.NUMBA_NUM_THREADS: 1
  spark.executorEnv.ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS: 1
  # glibc otherwise hands each volume's memory back, and takes a page fault for every 4 KB of the next.
  spark.executorEnv.MALLOC_MMAP_THRESHOLD_: 33554432
  spark.executorEnv.MALLOC_TRIM_THRESHOLD_: 100663296

local:
  spark.master: local[*]
  spark.driver.memory: 4g
  spark.driver.host: 127.0.0.1
  spark.driver.bindAddress: 127.0.0.1
  spark.ui.enabled: "false"
  spark.sql.shuffle.partitions: 2
  spark.python.daemon.module: radlake.lake.daemon
  # Spark SQL sets this itself, and reuses only the workers that were started with the same environment.
  spark.executorEnv.SPARK_SIMPLIFIED_TRACEBACK: 1
  # Python does the arithmetic, so the JVM's optimising compiler would only take cores from it.
  spark.driver.extraJavaOptions: -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseParallelGC
