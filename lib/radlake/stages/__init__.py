"""The stages of a run: each plans what is missing and has Spark compute it."""
