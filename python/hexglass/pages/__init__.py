"""The self-contained HTML pages of `--html`."""

from hexglass.pages.compare import write_compare_page
from hexglass.pages.explain import write_explain_page
from hexglass.pages.page import PAGE

__all__ = ["PAGE", "write_compare_page", "write_explain_page"]
