"""TensorFlow's operators as functions of IR values, for the TensorFlow, TFLite and Keras readers.

Operands are values, as in the files, and may be computed unless a function says otherwise. Images
are channels-last. A complex tensor has a complex dtype: see ``complex_numbers``.
"""
