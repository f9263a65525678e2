"""The files that `nn.load` opens. Each reader checks headers alone, and gives `Entry`s to load."""
