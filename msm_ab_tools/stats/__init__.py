"""Arrays in, estimates out. No files and no printing."""
