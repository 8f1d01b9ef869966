"""The TFLite frontend. ``operators.registry`` says how to add an operator."""
