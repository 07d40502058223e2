"""From a pool and its learners to a calibrated blend, with the evidence for it."""
