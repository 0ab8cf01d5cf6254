"""One module for each official scorer. Scores are percentages, and no module needs torch."""
