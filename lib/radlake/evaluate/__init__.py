"""Plans the evaluations that a study calls for, runs one, and ranks their results, all without Spark."""
