"""What runs a built folder: C simulation, the audit, the driver and the vendor's tools."""
