"""Everything that needs TensorFlow: reading sources, probing, converting. It runs in a worker."""

from hornbill.errors import NoTensorFlowError

try:
    import tensorflow  # noqa: F401
except ImportError as error:
    raise NoTensorFlowError(
        f"This needs TensorFlow, and importing it failed: {error}. Run `pip install tensorflow`. "
        "Without it, Hornbill opens only .tflite files and exports that a fast engine can run."
    ) from None
