"""Runs `serve` with everything switched on, under mixed load and faults: python -m benchmarks.soak

`load` sends the requests and `servers` answers them. `audit` accounts for each one, and `levels` judges growth.
"""
