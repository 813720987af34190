"""The ways to draw other than a fanout for each row. ``table`` lists them."""
