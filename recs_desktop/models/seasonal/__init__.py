"""Model V, which separates end uses by the seasonal variation of the bills.

A mode is heating or cooling. An axis of length 2 indexes the modes in that order.
"""
