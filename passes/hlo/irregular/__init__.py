"""Prepares work whose addresses or operands depend on earlier results: gathers, scatters and recurrences.

`tables` says which gathers and scatters become indexed streams, `replicate_tables` keeps a histogram's updates from
waiting for each other, and `split_tables` brings a large table onto the chip in pieces.
`recurrences` turns loops into scans, with the help of `branches` and `scalarize`.
"""
