"""The functionals, one to a file, and the proximal step that they share."""
