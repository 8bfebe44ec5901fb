"""Monthly sales as evidence on heating and cooling. docs/sales.md defines the method."""
