"""The checks of the exercises, grouped by subject. The exercise NAME is checked by `check_NAME`."""
