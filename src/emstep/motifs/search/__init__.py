"""The search for one motif: its starts, their race, and the criteria that compare widths."""
