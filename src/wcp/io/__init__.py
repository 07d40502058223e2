"""Files and Python objects to tables and images, and back."""
