"""Serving: one service that knows the models, and thin transports over it."""
