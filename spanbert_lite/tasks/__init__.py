"""Fine-tuning tasks: examples to batches to predictions."""
