"""The self-contained HTML pages of `--html`."""

from hexglass.pages.compare import write_compare_page
from hexglass.pages.explain import write_explain_page

__all__ = ["write_compare_page", "write_explain_page"]
