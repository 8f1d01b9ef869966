"""What torch has besides its mathematics: dtypes, devices, modes, conversions and copies."""
