"""The sections of the Data page that edit one fuel and its end uses."""
