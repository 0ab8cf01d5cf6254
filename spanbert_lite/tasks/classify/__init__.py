"""A class or a quantity for a text, or for a pair of texts."""
