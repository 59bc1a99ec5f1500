"""A first policy, from a server's tools or from recorded calls. It allows nothing by itself."""
