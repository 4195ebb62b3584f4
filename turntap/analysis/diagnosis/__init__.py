"""Says why turns fail, whose fault it is, and how to fix it. Start at `build`.

A failing turn has one *first cause*. A *diagnosis* is a cause with all the turns that it explains for one
model on one server. A *verification* is what became of some of those turns when they were sent again.
"""
