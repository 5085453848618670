"""What the fixtures, the checks and the benchmarks share: reference models, data and a session.

The Makefile puts the folder `scripts` on PYTHONPATH, so that they can import this package.
"""
