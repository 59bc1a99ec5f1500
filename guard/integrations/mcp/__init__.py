"""The Model Context Protocol: a proxy that gates a server's tools, and a server that advises.

`relay` holds what the proxy does and knows no transport. Clients reach it through `stdio` or
`listener`, and it reaches a server through `child` or `remote`.
"""
