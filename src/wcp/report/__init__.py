"""Self-contained pages: the report on a fit, and the sheet for labeling photos."""

from wcp.report.pages import write_labeling_page, write_report

__all__ = ["write_labeling_page", "write_report"]
