"""Files of weights. Each reader checks headers alone, and gives `Entry`s for `weights.load`."""
