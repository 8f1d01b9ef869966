"""Tensors that share their base's storage, with torch's strides and offsets."""
