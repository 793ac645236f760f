"""A transformer whose logits are the same, bit for bit, on every machine.

Whatever is summed is an integer first, so two back ends can agree in every bit.
"""
