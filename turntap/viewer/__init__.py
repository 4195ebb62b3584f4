"""The web page of `turntap ui`, and its read-only server.

The page is the files in `page/`. It gets its data from *endpoints*, `/api/NAME`, which `endpoints` lists.
"""
