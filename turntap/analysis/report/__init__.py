"""Reports: the outcomes, rates, times and tokens of a run's turns, group by group.

A *group* is a set of turns that is reported together: by default one arm on one stack version, or else the turns
that share each `GroupBy` value. `build` divides turns into groups, and `group` counts one.
"""
