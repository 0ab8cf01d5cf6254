"""Files on disk to plain records. No torch."""
