"""Products in which each token has chosen a few of many weights."""
