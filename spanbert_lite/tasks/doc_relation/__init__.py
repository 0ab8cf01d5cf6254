"""Relations between the entities of a whole document."""
