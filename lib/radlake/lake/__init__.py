"""The Delta tables: their schemas, the Spark writer and the JVM-free reader."""
