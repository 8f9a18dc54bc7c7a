"""One class for each kernel in hls_templates/kernels/: its cycles, cost, constants and ROM contents.

Padding takes no stage of its own: window.py and convolution/tap_ring.py have it for rows and columns, as window.hpp
and tap_addresses.hpp do in the C++, and PickChannels in data_movement.py has it for channels.
"""
