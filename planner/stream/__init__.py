"""The stream architecture: one dataflow process per stage, joined by FIFOs."""
