"""The Darknet frontend: a ``.cfg`` lists the layers, and a ``.weights`` holds their numbers."""
