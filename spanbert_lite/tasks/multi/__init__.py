"""Several tasks that train one span matrix together."""
