"""The passes that decide which constants are stored, and which a user can supply or replace."""
