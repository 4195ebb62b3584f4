"""Export recordings to files, and import them from files.

A *record* is a run, a look-up or an exchange: what cannot be derived. Our JSON Lines and HAR hold every record.
A *capture* is what another program saw of the traffic, and has exchanges only.
"""
