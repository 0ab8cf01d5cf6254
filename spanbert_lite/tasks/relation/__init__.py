"""Which relation holds between two entities of a sentence."""
