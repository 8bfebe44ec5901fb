"""Reading, cleaning and calendarisation of dated bills, and the weather that goes with them."""
