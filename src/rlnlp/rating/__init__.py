"""Blind ratings of two dialogue runs by people: the sheet that raters get, its key, and the scores."""
