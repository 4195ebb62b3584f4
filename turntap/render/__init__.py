"""Turns results into terminal, Markdown, HTML, CSV and chart output.

There is a module for each kind of result, in which `print_*` writes to a terminal and `*_markdown` returns text.
They share `terminal`, `markdown` and `metrics`.
"""
