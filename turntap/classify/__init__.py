"""Turns parsed traffic into verdicts, with no I/O.

`turn` gives one exchange, an *attempt*, its verdict. `linking` joins attempts into *turns*, and turns into *episodes*.
`episode` then decides all that needs more than one attempt. `turntap.index` runs the three and stores the result.
"""

VERSION = 9
"""Raise this with any change that can alter a verdict, a link or their tables: everything is then classified again."""
