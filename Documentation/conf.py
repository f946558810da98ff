# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Sphinx's settings for "make htmldocs"."""
project = "fidfd"
highlight_language = "none"
html_show_copyright = False
html_theme_options = {"page_width": "1200px"}
