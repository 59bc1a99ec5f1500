"""The Model Context Protocol: a proxy that gates a server's tools, and a server that advises.

`relay` sorts a client's messages and knows no transport. `catalogue` and `readings` make a request
into a call, and `gating` takes that through the gate. Clients reach the relay through `stdio` or
`listener`, and it reaches a server through `child` or `remote`.
"""
