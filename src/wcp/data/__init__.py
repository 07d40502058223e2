"""Files and Python objects to tables and images, and back.

Nothing here imports torch, transformers or scikit-learn, so data can be parsed without them.
"""
