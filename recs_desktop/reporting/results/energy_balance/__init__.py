"""The energy balance: each fuel's energy in the six end uses of Eurostat's household statistics."""
