"""Writing a cached bundle's SavedModel for other programs, and reading it back."""
