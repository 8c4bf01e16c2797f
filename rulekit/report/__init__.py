"""Show a program to people: as a page, in a notebook, as a graph, or in a few lines."""
