"""A real server under 32 clients and one fault after another. docs/faults.md gives the method."""
