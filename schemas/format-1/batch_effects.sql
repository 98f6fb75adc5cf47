-- Format 1 pooled the folds, which flatters. The next run counts on half splits.
SELECT * EXCLUDE (n_affected_held_out) FROM batch_effects
