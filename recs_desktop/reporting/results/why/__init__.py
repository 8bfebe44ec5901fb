"""The results of Model VI: the calibrated assumptions, and why each total differs from its estimate."""
