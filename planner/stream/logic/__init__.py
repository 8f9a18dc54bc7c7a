"""Constants as logic: a whole network as one netlist, and binary layers at one bit to a value.

netlist.py  the signals, their ranges, their depth and their cost
sharing.py  sums of constant multiples as shifts and adds that share their terms
layout.py   a quantized model as a netlist
binary.py   a quantized model with its values of -1 and +1 in one bit each
"""
