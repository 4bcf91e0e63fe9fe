"""Starting a parallel model from the weights of an autoregressive teacher."""
