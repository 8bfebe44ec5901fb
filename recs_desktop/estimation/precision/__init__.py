"""The precision of the totals: what would narrow a wide interval, and which groups are well determined."""
