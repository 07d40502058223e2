"""Files and Python objects to tables and images, and back. Nothing here imports torch."""
