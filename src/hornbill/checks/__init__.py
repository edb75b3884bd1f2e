"""Faults that give wrong answers and no error: `hornbill check`'s machinery."""
