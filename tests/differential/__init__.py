"""Random ONNX graphs and random torch modules, compared with ONNX Runtime and with torch."""
