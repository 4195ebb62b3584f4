"""Requests of our own: a recording sent again, a probe of a stack, a failing request made smaller."""
