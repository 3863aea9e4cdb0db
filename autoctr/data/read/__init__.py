"""Files and data frames, as batches of named text columns."""
