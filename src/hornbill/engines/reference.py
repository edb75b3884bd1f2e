"""The reference, which can run anything: TensorFlow, or LiteRT for `.tflite`, in a worker."""

from hornbill.bundle import Bundle
from hornbill.errors import InputError, NoTensorFlowError
from hornbill.gpu import Gpu
from hornbill.signature import Arrays
from hornbill.worker import Worker, WorkerLost


class Reference:
    """A bundle's worker, started on first use. Only a model with state has one for each load."""

    def __init__(
        self, bundle: Bundle, threads: int, gpu: Gpu | None = None, xla: bool = False
    ) -> None:
        stateful = any(facts.stateful for facts in bundle.manifest.facts.values())
        home = "hornbill.engines.litert" if bundle.is_lite else "hornbill.tf.reference"
        self._worker = Worker(
            f"{home}:Reference",
            bundle.folder,
            threads,
            *((gpu, xla) if gpu or xla else ()),
            environment=gpu.environment() if gpu else None,
            restart=not stateful,
            shared=not stateful,
        )

    def start(self) -> None:
        """Load the model now, and keep the worker alive for as long as this process wants it."""
        self._worker.call("ready")

    def run(self, signature: str, feed: Arrays) -> Arrays:
        try:
            return dict(self._worker.call("run", signature, feed))
        except WorkerLost:  # never raised for a model with state
            return dict(self._worker.call("run", signature, feed))
        except NoTensorFlowError:
            raise InputError(
                "Only TensorFlow could answer this input, and it is not installed. Look for NaN, "
                "infinity, an index out of range or an undeclared shape, or install TensorFlow."
            ) from None

    def close(self) -> None:
        self._worker.close()
