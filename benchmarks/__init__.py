"""Timings against targets and peers. Run `make bench` on an idle machine."""
