"""What release 4b76cbc computed, kept so that the results it stored stay fresh."""
