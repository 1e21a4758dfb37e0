"""Each hot loop from plain Python to the shipped kernel: one folder per loop. See `registry`."""
