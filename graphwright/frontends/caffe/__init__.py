"""Caffe: a network in a ``.prototxt``, with its weights in a ``.caffemodel``."""
