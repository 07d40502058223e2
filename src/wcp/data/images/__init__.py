"""Images in any wrapping, as arrays of bytes."""
