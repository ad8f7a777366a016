"""`CudaGraphStrategy`: the training step of any LightningModule, replayed as a CUDA graph."""

from tailfocus.cuda_graph.strategy import CudaGraphStrategy

__all__ = ["CudaGraphStrategy"]
