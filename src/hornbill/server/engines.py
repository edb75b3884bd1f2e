"""What the server asks of a model's engines that no other user of a `Model` needs."""

from hornbill.runtime import Model


def bound_batches(model: Model, rows: int) -> None:
    """Merge requests into batches of at most this many rows, in this process."""
    for name in model.signatures:
        runner = model._instance().runner(name)
        runner.rows_per_merge = min(runner.rows_per_merge, rows)


def stop(model: Model) -> None:
    """Give back the engines' memory. The model stays open, and so does its TensorFlow worker."""
    model._instances.drop()
