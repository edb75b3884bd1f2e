"""Everything that needs TensorFlow: reading sources, probing, converting. It runs in a worker."""
