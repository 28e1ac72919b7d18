"""The US Treasury's daily par yield curve."""
