"""Set up a class: pack the materials, check each machine, and open the lessons in Jupyter."""
