"""Reading and writing the items that subscripts, index tensors and masks pick."""
