"""Every feature through every interface, on small and large inputs, each beside a peer or a floor."""
