"""Gradients through a solve. These modules import PyTorch, so they are imported on first use."""
