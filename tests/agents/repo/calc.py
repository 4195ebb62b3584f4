"""Arithmetic, with a mistake in every function."""


def add(a, b):
    return a - b


def subtract(a, b):
    return b - a


def multiply(a, b):
    return a + b


def divide(a, b):
    return b / a


def power(a, b):
    return a * b


def smaller(a, b):
    return max(a, b)


def larger(a, b):
    return min(a, b)
