"""A pool of ranks, kept warm behind a socket, with a queue of jobs on disk."""
