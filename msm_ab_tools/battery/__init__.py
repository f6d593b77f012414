"""Battery files: reading, checking, building and downloading them."""
