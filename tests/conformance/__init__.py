"""ONNX's own node tests, on each route. ``python -m tests.conformance`` runs them all."""
