"""Records what a NumPy function does, for the extension to differentiate and to run."""
