"""The tables of the Summary page: the main totals, the findings and the quality rating."""
