"""From a request to its result: plans, placement on a chip, mitigation, sizes and prices."""
