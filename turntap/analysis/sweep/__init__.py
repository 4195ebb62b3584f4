"""Reads from a sweep's run how many tools a model on a stack can take.

A *curve* is one arm of the matrix at one value of each axis. Its *steps* are the sizes of the catalogue, and its
*limit* is the largest size that holds.
"""
