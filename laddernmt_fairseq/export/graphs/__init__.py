"""A model as int8 ONNX graphs. Each function here mirrors its namesake in `nn`.

A batch holds sentences of one length, so there are no masks.
"""
