"""The path that all yield curves share, and one module per built-in curve other than the Treasury's."""
