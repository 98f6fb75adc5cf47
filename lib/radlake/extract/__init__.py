"""The one path from a visit's volumes to its features, which the stages and prediction both take."""
