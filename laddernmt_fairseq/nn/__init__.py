"""The maths, in plain torch.

Tensors are batch first and padded on the right. A mask is True at real positions.
Shapes: B batch, S source length, T target length, L decoder length, Z latent slots,
D model width, V vocabulary.
"""
