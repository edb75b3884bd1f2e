"""The TensorFlow side of `hornbill.Live`. Unlike the rest of `tf`, it runs in the caller."""

from hornbill.tf.live.learner import Learner

__all__ = ["Learner"]
