"""The engines, one to a file. Each imports its library only when it is used.

An engine that runs the bundle's ONNX graph is a module with two functions:

    prepare(graph, folder, rows, threads)   write this machine's files for the graph
    start(folder, signature, threads)       an Engine from those files, quickly

`rows` pins the first axis of every input, for the speed of static shapes.
"""

from hornbill.engines import onnxruntime, openvino
from hornbill.engines.base import Declined, Engine
from hornbill.engines.tensorflow import TensorFlow

FAST = {"onnxruntime": onnxruntime, "openvino": openvino}

__all__ = ["FAST", "Declined", "Engine", "TensorFlow"]
