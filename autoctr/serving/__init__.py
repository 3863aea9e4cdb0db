"""The model folder: its frozen config, its weights and encoders, scoring, and ONNX. Nothing here trains."""
