"""The page of `turntap ui`.

`server` hands out the files in `page/`, and answers the page's questions with JSON from the other modules.
"""
