"""Tables of patients, read as people save them."""
