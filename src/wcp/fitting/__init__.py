"""From prepared arrays to a calibrated model, with the evidence for it."""
