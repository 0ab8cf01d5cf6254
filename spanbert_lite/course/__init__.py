"""What the lessons stand on: their materials, figures, widgets and exercise checks."""
