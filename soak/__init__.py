"""A real server under load and faults. docs/contributing/testing.md gives the method."""
