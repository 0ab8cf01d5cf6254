"""One module for each official scorer. Scores are percentages. No torch."""
