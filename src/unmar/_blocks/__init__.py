"""Where the row blocks of a matrix live. Nothing here knows what is computed on them."""
