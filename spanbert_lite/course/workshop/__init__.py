"""What a class needs before its first lesson: materials, a check of each machine, and Jupyter."""
