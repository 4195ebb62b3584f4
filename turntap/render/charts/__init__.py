"""Draws the charts of a report, for its HTML page and for a paper.

A *chart* is a matplotlib figure of some of the `ChartData`, and an *image* is a chart saved as SVG, PNG or PDF.
Every module here but `data` and `style` needs matplotlib, which is an optional extra.
"""
