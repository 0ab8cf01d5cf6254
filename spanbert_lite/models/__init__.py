"""Models on disk and on the hub: where they are, how they load, and what a run saves."""
