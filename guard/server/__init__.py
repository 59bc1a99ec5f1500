"""The HTTP sidecar. `operations` says who may do what, and `auth` says who is asking."""
