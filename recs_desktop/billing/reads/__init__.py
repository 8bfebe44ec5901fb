"""Import of smart-meter reads, which streams them into a table with a row for each meter and day."""
