"""Pre-training objectives: corpus to batches to losses."""
