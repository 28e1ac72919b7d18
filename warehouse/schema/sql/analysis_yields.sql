FROM select_yields()
