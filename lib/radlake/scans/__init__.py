"""Features of scans outside any study, without Spark: one scan, or a list of them."""
