"""Model V for interval reads: their monthly sums, thermal lags and within-month contrasts."""
