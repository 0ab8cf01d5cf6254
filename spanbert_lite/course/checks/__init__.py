"""One module of exercise checks for each lesson. A check has the name of its exercise."""
