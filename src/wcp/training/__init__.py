"""The one training loop, with its batches, precision, compilation, checkpoints and ranks."""
