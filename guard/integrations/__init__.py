"""Front ends that put the gate where agents run. Each only translates; the gate decides."""
