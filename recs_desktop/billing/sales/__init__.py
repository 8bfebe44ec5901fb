"""Monthly sales: the shipped ones and the user's, matched to the homes and to the weather."""
