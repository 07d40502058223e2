"""Files to arrays: tables, images, text, benchmark sets, and augmentation."""
