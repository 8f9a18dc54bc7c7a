"""What runs a built folder: frame layout, the compiler and the C simulation."""
