"""Every published figure, each measured beside its baseline in the same run. See `make bench`."""
