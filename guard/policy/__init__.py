"""From a policy file to the immutable form that decisions read."""
