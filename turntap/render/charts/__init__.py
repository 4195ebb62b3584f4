"""The figures of a report, for its page and for a paper.

The *material* is all that is known of the chosen runs. A *chart* is a matplotlib figure of some of it, and an
*image* is a chart in a file's format. Only `images` and the modules behind it need matplotlib.
"""
