"""PMR: reading practice made from Wikipedia's links."""
