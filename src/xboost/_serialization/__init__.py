"""The file format and pickles."""
