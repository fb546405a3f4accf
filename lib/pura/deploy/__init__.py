"""The tracker with its adaptation as ONNX files, and running those."""
