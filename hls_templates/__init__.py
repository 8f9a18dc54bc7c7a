"""C++ kernels, simulation stand-ins and Jinja templates. Data only."""
