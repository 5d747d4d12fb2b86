"""Builds wrappers for an MPI or OpenSHMEM library from its own header."""
