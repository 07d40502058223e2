"""The papers' tables and figures, each under one protocol."""
