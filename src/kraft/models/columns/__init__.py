"""Tables and logs as a tree of columns, each predicted from a few others.

The specification is docs/format/columns.md. How text is cut into columns is up to the encoder.
"""
