"""What a model can say about its own errors."""

from wcp.uncertainty.evidence import Evidence
