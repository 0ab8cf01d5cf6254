"""What the lessons use: their data, figures and widgets, and the checks of their exercises."""
