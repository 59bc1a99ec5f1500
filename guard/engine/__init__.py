"""One decision as a pure function of its case: measure, solve, and put the answer into words.

Nothing here reads a clock, a store or a network, so a recorded case gives the same answer again.
"""
