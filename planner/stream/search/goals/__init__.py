"""The searches for goals other than speed."""
