"""Hide private text in an export, while changing as few verdicts as possible.

`--redact` hides what a pattern matches. *Stripping* (`--strip-text`) hides all text but the tools' own.
`redactor` goes through each exchange, `bodies` finds the text in a body by the API's `structure`,
and `mask` replaces it.
"""
